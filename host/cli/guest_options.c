#include "host/cli/guest_options.h"

#include "guest/wire.h"
#include "host/recording/error.h"

static gboolean on_ssh(const char *option G_GNUC_UNUSED, const char *value, void *options,
                       GError **error)
{
    return guest_options_add_login(options, value, error);
}

static gboolean on_named_path(const char *option, const char *value, void *data, GError **error)
{
    GuestOptions *options = data;
    bool is_root = g_str_has_suffix(option, "root");
    return guest_paths_add(is_root ? &options->roots : &options->serials, value, error);
}

static gboolean on_memory(const char *option G_GNUC_UNUSED, const char *value, void *data,
                          GError **error G_GNUC_UNUSED)
{
    GuestOptions *options = data;
    options->memory = g_slist_append(options->memory, g_strdup(value ?: "*"));
    return true;
}

static gboolean on_vsock(const char *option, const char *value, void *data, GError **error)
{
    GuestOptions *options = data;
    guint64 port = WIRE_VSOCK_PORT;
    if (value && !g_ascii_string_to_unsigned(value, 10, 1, G_MAXINT32, &port, NULL))
        return options_refuse(error, "%s: '%s' is not a port number", option, value);
    options->vsock_port = port;
    return true;
}

static gboolean refuse_live(const char *option, const char *value G_GNUC_UNUSED,
                            void *data G_GNUC_UNUSED, GError **error)
{
    return options_refuse(
        error, "%s works only while samples are taken" HINT "give it to record, top or serve",
        option);
}

static OptionGroup *group_new(GuestOptions *options, bool is_live)
{
    const int many = OPTION_REPEATS, optional = G_OPTION_FLAG_OPTIONAL_ARG;
    const int live = is_live ? 0 : G_OPTION_FLAG_HIDDEN;
    const GOptionEntry entries[] = {
        { "guest-ssh", 0, many, G_OPTION_ARG_CALLBACK, on_ssh,
          "Log in to these guests; with no HOST, libvirt gives it", "GLOB=USER[@HOST[:PORT]]" },
        { "guest-root", 0, many, G_OPTION_ARG_CALLBACK, on_named_path,
          "Where a guest's root is already mounted", "NAME=DIR" },
        { "guest-memory", 0, live | many | optional, G_OPTION_ARG_CALLBACK,
          is_live ? on_memory : refuse_live,
          "Read processes, stacks and kernel symbols from guests' memory", "[GLOB]" },
        { "guest-vsock", 0, live | optional, G_OPTION_ARG_CALLBACK,
          is_live ? on_vsock : refuse_live, "Listen on vsock for virtprof-guest", "[PORT]" },
        { "guest-serial", 0, live | many, G_OPTION_ARG_CALLBACK,
          is_live ? on_named_path : refuse_live,
          "Hear virtprof-guest on the socket of a virtio-serial port", "NAME=SOCKET" },
        { "guestmount", 0, 0, G_OPTION_ARG_FILENAME, &options->mount,
          "Guests' roots, as DIR/PID or DIR/NAME, or one bare root", "DIR" },
        { "guestkallsyms", 0, 0, G_OPTION_ARG_FILENAME, &options->kallsyms,
          "A copy of a guest's /proc/kallsyms", "FILE" },
        { "guestmodules", 0, 0, G_OPTION_ARG_FILENAME, &options->modules,
          "A copy of a guest's /proc/modules", "FILE" },
        { "guestvmlinux", 0, 0, G_OPTION_ARG_FILENAME, &options->vmlinux,
          "A guest's kernel image, with its symbols", "FILE" },
        { 0 },
    };
    return option_group_new("Guests:", entries, options);
}

OptionGroup *guest_options_group(GuestOptions *options)
{
    return group_new(options, true);
}

OptionGroup *guest_options_file_group(GuestOptions *options)
{
    return group_new(options, false);
}
