#include "host/guests/access/guest_root.h"

#include "guest/reading.h"
#include "host/guests/access/sshfs.h"
#include "host/recording/error.h"

#include <fcntl.h>
#include <glib-unix.h>
#include <unistd.h>

enum {
    MAX_LINE_BYTES = 4096
};

struct GuestRoot {
    // These belong to the thread that opened it.
    GuestFiles *files;
    Sshfs *sshfs;

    int mount_fd;    // of the login; else AT_FDCWD
    char *directory; // from there
    bool is_bare;
    GuestLogin login; // our own copy; with no host if there is none
    GError *fault;    // that another thread found; atomic, and set once
};

bool guest_root_is_offered(const GuestOptions *options, const GuestIdentity *identity)
{
    const char *name = identity->name;
    return options && name &&
           (options->mount || guest_paths_find(options->roots, name) ||
            guest_options_find_login(options, name));
}

static const GuestLogin *find_login(const GuestOptions *options, const char *name)
{
    bool has_directory = options && name && guest_paths_find(options->roots, name);
    return name && !has_directory ? guest_options_find_login(options, name) : NULL;
}

bool guest_root_lacks_address(const GuestOptions *options, const GuestIdentity *identity)
{
    const GuestLogin *login = find_login(options, identity->name);
    return login && !login->host && !identity->address;
}

bool guest_root_needs_login(const GuestOptions *options, const GuestIdentity *identity)
{
    return find_login(options, identity->name) != NULL;
}

GuestFiles *guest_root_read(GuestRoot *root, int cancel_fd, GError **error)
{
    int patience_s = root->login.host ? SSH_LOGIN_S : GUEST_STALL_S;
    return guest_files_new(root->mount_fd, root->directory, patience_s, cancel_fd, error);
}

static bool open_directory(GuestRoot *root, const char *directory, int cancel_fd, GError **error)
{
    g_clear_pointer(&root->files, guest_files_free);
    g_free(root->directory);
    root->directory = g_strdup(directory);
    root->files = guest_root_read(root, cancel_fd, error);
    return root->files != NULL;
}

static bool log_in(GuestRoot *root, const GuestLogin *login, const GuestIdentity *identity,
                   int cancel_fd, GError **error)
{
    root->login = (GuestLogin){ NULL, g_strdup(login->user),
                                g_strdup(login->host ?: identity->address), login->port };
    if (!root->login.host) {
        g_set_error(error, GUEST_ERROR, GUEST_ERROR_FAILED,
                    "libvirt knows no address for it" HINT "give one: --guest-ssh '%s=%s@HOST'",
                    identity->name, login->user);
        return false;
    }
    root->sshfs = sshfs_start(&root->login, error);
    if (!root->sshfs)
        return false;
    root->mount_fd = fcntl(sshfs_root_fd(root->sshfs), F_DUPFD_CLOEXEC, 0);
    GError *fault = NULL;
    if (open_directory(root, ".", cancel_fd, &fault))
        return true;

    GError *explained = sshfs_explain(root->sshfs);
    if (explained)
        g_error_free(fault);
    else
        g_prefix_error(&fault, "cannot log in at %s: ", root->login.host);
    g_propagate_error(error, explained ?: fault);
    return false;
}

// The bare root is tried first, since what lies in it is the guest's, and may have any name.
static bool search_mount(GuestRoot *root, const char *mount, const GuestIdentity *identity,
                         int cancel_fd, GError **error)
{
    if (!open_directory(root, mount, cancel_fd, error))
        return false;
    g_auto(GStrv) entries = guest_files_list(root->files, ".", error);
    if (!entries)
        return false;
    root->is_bare = g_strv_contains((const char *const *)entries, "proc");
    if (root->is_bare)
        return true;

    g_autofree char *pid = g_strdup_printf("%d", identity->host_pid);
    const char *const choices[] = { pid, identity->name };
    for (size_t i = 0; i < G_N_ELEMENTS(choices); i++) {
        if (choices[i][0] != '.' && g_strv_contains((const char *const *)entries, choices[i])) {
            g_autofree char *directory = g_build_filename(mount, choices[i], NULL);
            return open_directory(root, directory, cancel_fd, error);
        }
    }
    g_set_error(error, GUEST_ERROR, GUEST_ERROR_ABSENT,
                "%s has no root for it" HINT "mount it at %s/%s, or under its name", mount, mount,
                pid);
    return false;
}

GuestRoot *guest_root_open(const GuestOptions *options, const GuestIdentity *identity,
                           int cancel_fd, GError **error)
{
    GuestRoot *root = g_atomic_rc_box_new0(GuestRoot);
    root->mount_fd = AT_FDCWD;
    g_assert(identity->name);
    const char *directory = guest_paths_find(options->roots, identity->name);
    const GuestLogin *login = find_login(options, identity->name);
    bool is_open = directory ? open_directory(root, directory, cancel_fd, error)
                   : login   ? log_in(root, login, identity, cancel_fd, error)
                             : search_mount(root, options->mount, identity, cancel_fd, error);
    if (!is_open)
        g_clear_pointer(&root, guest_root_close);
    return root;
}

void guest_root_close(GuestRoot *root)
{
    // The end of sshfs frees a reader that waits for it.
    sshfs_free(root->sshfs);
    guest_files_free(root->files);
    guest_root_unref(root);
}

GuestRoot *guest_root_ref(GuestRoot *root)
{
    return g_atomic_rc_box_acquire(root);
}

static void clear_root(void *data)
{
    GuestRoot *root = data;
    if (root->mount_fd >= 0)
        close(root->mount_fd);
    g_free(root->directory);
    g_free(root->login.user);
    g_free(root->login.host);
    g_clear_error(&root->fault);
}

void guest_root_unref(GuestRoot *root)
{
    g_atomic_rc_box_release_full(root, clear_root);
}

void guest_root_set_fault(GuestRoot *root, const GError *fault)
{
    GError *copy = g_error_copy(fault);
    if (!g_atomic_pointer_compare_and_exchange(&root->fault, NULL, copy))
        g_error_free(copy);
}

const GError *guest_root_fault(GuestRoot *root)
{
    return guest_files_fault(root->files) ?: g_atomic_pointer_get(&root->fault);
}

GuestFiles *guest_root_files(GuestRoot *root)
{
    return root->files;
}

bool guest_root_is_bare(const GuestRoot *root)
{
    return root->is_bare;
}

Ssh *guest_root_start_helper(GuestRoot *root, GuestFiles *files, int *output_fd)
{
    static const char *const places[] = { "/usr/local/bin/virtprof-guest",
                                          "/usr/bin/virtprof-guest" };
    for (size_t i = 0; root->login.host && i < G_N_ELEMENTS(places); i++) {
        int ends[2];
        if (guest_files_size(files, places[i]) <= 0 || !g_unix_open_pipe(ends, FD_CLOEXEC, NULL))
            continue;
        g_autofree char *command = g_strconcat(places[i], " --stdout", NULL);
        Ssh *helper = ssh_start(&root->login, command, 0, ends[1], NULL);
        close(ends[1]);
        *output_fd = ends[0];
        return helper;
    }
    return NULL;
}

int64_t guest_rest_until_us(int64_t start_us, int64_t least_s, int64_t most_s)
{
    int64_t took_us = g_get_monotonic_time() - start_us;
    return start_us + took_us +
           CLAMP(4 * took_us, least_s * G_TIME_SPAN_SECOND - took_us, most_s * G_TIME_SPAN_SECOND);
}

// The uptime in a copy of a root says nothing of now. A live file shows itself by claiming no size.
static int64_t read_start_us(GuestFiles *files)
{
    g_autofree char *text = guest_files_size(files, "proc/uptime") == 0
                                ? guest_files_read(files, "proc/uptime", MAX_LINE_BYTES, NULL)
                                : NULL;
    double uptime_s = text ? g_ascii_strtod(text, NULL) : 0;
    if (!(uptime_s > 0 && uptime_s < 1e9))
        return 0;
    return g_get_real_time() - (int64_t)(uptime_s * G_TIME_SPAN_SECOND);
}

GuestBoot guest_root_read_boot(GuestRoot *root)
{
    char id[READING_BOOT_ID_LENGTH + 1];
    g_autofree char *text =
        guest_files_read(root->files, "proc/sys/kernel/random/boot_id", MAX_LINE_BYTES, NULL);
    const char *cursor = text;
    bool has_id = text && reading_scan_boot_id(&cursor, id);
    return (GuestBoot){ has_id ? g_strdup(id) : NULL, read_start_us(root->files) };
}
