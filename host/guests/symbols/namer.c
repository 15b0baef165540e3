#include "host/guests/symbols/namer.h"

#include "host/guests/symbols/kernel_tables.h"
#include "host/guests/symbols/user_code.h"

struct GuestNamer {
    const GuestOptions *options;
    char **debug_dirs;
    const GuestSink *sink;
    const int *borrowers;

    char *boot_id;      // NULL if unknown
    int64_t started_us; // what was seen before this is of an earlier boot
    int64_t checked_us; // when the guest was last known to be in this boot

    KernelTables *kernel;
    GuestUser *user;
    bool has_own_kallsyms;
    bool has_kernel_failed;
    bool is_misfit; // a bare root or a copy has turned out to be another guest's
};

GuestNamer *guest_namer_new(const GuestOptions *options, char **debug_dirs, const GuestSink *sink,
                            const int *borrowers)
{
    GuestNamer *namer = g_new(GuestNamer, 1);
    *namer = (GuestNamer){ options, debug_dirs, sink, borrowers };
    return namer;
}

static void drop_kernel_symbols(GuestNamer *namer)
{
    g_clear_pointer(&namer->kernel, kernel_tables_free);
    namer->has_own_kallsyms = namer->has_kernel_failed = namer->is_misfit = false;
}

static void drop_symbols(GuestNamer *namer)
{
    drop_kernel_symbols(namer);
    g_clear_pointer(&namer->user, guest_user_free);
}

void guest_namer_free(GuestNamer *namer)
{
    drop_symbols(namer);
    g_free(namer->boot_id);
    g_free(namer);
}

bool guest_namer_check_boot(GuestNamer *namer, GuestRoot *root)
{
    int64_t asked_us = g_get_real_time();
    GuestBoot boot = guest_root_read_boot(root);
    if (!boot.id)
        return false;
    bool is_reboot = namer->boot_id && !g_str_equal(namer->boot_id, boot.id);
    if (!namer->boot_id)
        namer->started_us = boot.started_us;
    if (is_reboot) {
        // A guest that comes from a snapshot has an uptime that proves nothing.
        namer->started_us = boot.started_us > namer->checked_us ? boot.started_us : asked_us;
        drop_symbols(namer);
    }
    g_free(namer->boot_id);
    namer->boot_id = boot.id;
    namer->checked_us = asked_us;
    return is_reboot;
}

bool guest_namer_set_kallsyms(GuestNamer *namer, GBytes *text, GError **error)
{
    if (text)
        drop_kernel_symbols(namer);
    else
        drop_symbols(namer);
    namer->kernel = text ? kernel_tables_parse(text, error) : NULL;
    namer->has_own_kallsyms = namer->kernel != NULL;
    return !text || namer->kernel;
}

bool guest_namer_has_own_kallsyms(const GuestNamer *namer)
{
    return namer->has_own_kallsyms;
}

static bool is_of_this_boot(const GuestNamer *namer, const SymbolRequest *request)
{
    if (request->boot_id && namer->boot_id)
        return g_str_equal(request->boot_id, namer->boot_id);
    return !request->seen_us || request->seen_us >= namer->started_us;
}

static void settle(const GuestSink *sink, const SymbolRequest *request, const char *boot_id)
{
    if (sink->settle)
        sink->settle(sink->data, request, boot_id);
}

unsigned guest_namer_drop_stale(GuestNamer *namer, GArray *requests)
{
    unsigned count = requests->len;
    for (guint i = requests->len; i-- > 0;) {
        const SymbolRequest *request = &g_array_index(requests, SymbolRequest, i);
        if (!is_of_this_boot(namer, request)) {
            settle(namer->sink, request, NULL);
            g_array_remove_index_fast(requests, i);
        }
    }
    for (guint i = 0; i < requests->len; i++) {
        SymbolRequest *request = &g_array_index(requests, SymbolRequest, i);
        if (!request->boot_id)
            request->boot_id = g_strdup(namer->boot_id);
        settle(namer->sink, request, request->boot_id);
    }
    return count - requests->len;
}

static bool load_kernel(GuestNamer *namer, GuestFiles *files, const GArray *requests,
                        GError **error)
{
    if (namer->kernel && files && kernel_tables_are_stale(namer->kernel, files, requests))
        g_clear_pointer(&namer->kernel, kernel_tables_free);
    if (!namer->kernel)
        namer->kernel = kernel_tables_read(files, namer->options, error);
    namer->has_kernel_failed = !namer->kernel && !(files && guest_files_fault(files));
    return namer->kernel != NULL;
}

bool guest_namer_resolve_kernel(GuestNamer *namer, GuestRoot *root, GArray *requests,
                                GError **error)
{
    if (!requests->len || namer->has_kernel_failed || namer->is_misfit)
        return true;
    if (!load_kernel(namer, root ? guest_root_files(root) : NULL, requests, error))
        return false;
    bool is_borrowed = !namer->has_own_kallsyms && (!root || guest_root_is_bare(root));
    namer->is_misfit = is_borrowed && !kernel_tables_check_fit(namer->kernel, requests, error);
    if (!namer->is_misfit)
        kernel_tables_resolve(namer->kernel, requests,
                              is_borrowed && g_atomic_int_get(namer->borrowers) > 1, namer->sink);
    return !namer->is_misfit;
}

bool guest_namer_resolve_user(GuestNamer *namer, GuestRoot *root, GArray *requests, GError **error)
{
    if (!requests->len || !root || namer->is_misfit)
        return true;
    if (!namer->user)
        namer->user = guest_user_new(namer->debug_dirs);
    return guest_user_resolve(namer->user, guest_root_files(root), requests, namer->sink, error);
}
