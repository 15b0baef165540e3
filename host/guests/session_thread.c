#include "host/guests/session_thread.h"

#include "host/guests/access/connection.h"
#include "host/guests/resources.h"
#include "host/guests/symbols/namer.h"
#include "host/recording/error.h"

enum {
    MAX_RESOURCE_BYTES = 256 << 10,
    RESOURCES_REST_S = 60,
};

// What a warning is about. A guest gets one of each kind at most.
typedef enum {
    LOSS_OF_SOME,   // of its user names; not told after a loss of all
    LOSS_OF_ALL,    // of its kernel's names, or of all that it has
    LOSS_TO_CHANGE, // of the names in a file that is not the one sampled
    LOSS_KINDS,
} Loss;

typedef struct {
    SessionContext *context;
    const GuestNamesSettings *settings;
    RowId tenant;
    SessionQueue *queue;
    GuestNamer *namer;
    GuestConnection connection;
    GuestIdentity identity; // these two as of the start of the pass
    GuestPhase phase;
    int64_t boot_check_us;
    int64_t resources_us;
    int64_t resolve_us[GUEST_SPACE_COUNT];
    bool has_warned[LOSS_KINDS];
} SessionThread;

static void warn(SessionThread *thread, const char *message, Loss loss)
{
    if (thread->has_warned[loss] || (loss == LOSS_OF_SOME && thread->has_warned[LOSS_OF_ALL]) ||
        session_queue_await(thread->queue, 0) == GUEST_CANCELLED)
        return;
    const GuestSink *sink = &thread->context->sink;
    g_autofree char *text = g_strdup_printf("%s: %s", thread->identity.name ?: "a guest", message);
    sink->warn(sink->data, thread->tenant, text, loss == LOSS_OF_ALL);
    thread->has_warned[loss] = true;
}

static void warn_of_reboot(SessionThread *thread)
{
    warn(thread,
         thread->settings->is_live
             ? "it has booted or rebooted during the recording; its samples from before have no "
               "names"
             : "it has rebooted since the recording, so its symbols no longer fit" HINT
               "give --guest-ssh to `record` itself, or --guestkallsyms with a copy from that boot",
         LOSS_OF_ALL);
}

static void take_permit(SessionThread *thread)
{
    g_async_queue_pop(thread->context->permits);
}

static void return_permit(SessionThread *thread)
{
    g_async_queue_push(thread->context->permits, thread->context);
}

// A fault that may pass is told only if it lasts to the end, where there is an end.
static bool check_root(SessionThread *thread)
{
    bool has_root = guest_connection_check(&thread->connection);
    if (guest_connection_has_failed(&thread->connection, thread->settings->is_endless))
        warn(thread, thread->connection.fault->message, LOSS_OF_ALL);
    return has_root;
}

static void check_boot(SessionThread *thread)
{
    GuestRoot *root = thread->connection.root;
    if (root)
        guest_files_begin_job(guest_root_files(root));
    if (root && guest_namer_check_boot(thread->namer, root)) {
        warn_of_reboot(thread);
        session_queue_note_outdated(thread->queue);
        if (thread->settings->is_endless)
            memset(thread->has_warned, 0, sizeof thread->has_warned);
    }
    check_root(thread);
}

static void reach_root(SessionThread *thread)
{
    take_permit(thread);
    guest_connection_open(&thread->connection, &thread->identity);
    return_permit(thread);
    check_boot(thread);
}

// NULL while it is out of reach, or may be another guest's.
static GuestRoot *own_root(const SessionThread *thread)
{
    GuestRoot *root = thread->connection.root;
    bool may_be_anothers =
        root && guest_root_is_bare(root) && g_atomic_int_get(&thread->context->borrowers) > 1;
    return may_be_anothers ? NULL : root;
}

// A login breaks with a reboot, but a root that someone else mounted may carry on.
static void watch_root(SessionThread *thread)
{
    int64_t start_us = g_get_monotonic_time();
    if (check_root(thread) && start_us >= thread->boot_check_us &&
        !guest_root_needs_login(thread->settings->options, &thread->identity)) {
        check_boot(thread);
        thread->boot_check_us = guest_rest_until_us(start_us, 1, 3);
    }
    session_queue_set_root(thread->queue, own_root(thread));
}

// A root may be a copy without these files, so their lack is no fault.
static void read_resources(SessionThread *thread)
{
    static const char *const paths[] = {
        [ACCESS_PORT] = "proc/ioports", [ACCESS_MMIO] = "proc/iomem"
    };
    GuestRoot *root = own_root(thread);
    if (!root || !session_queue_take_resources_wanted(thread->queue))
        return;
    GuestFiles *files = guest_root_files(root);
    g_autoptr(GArray) resources = guest_resources_new();
    guest_files_begin_job(files);
    for (AccessKind access = 0; access < G_N_ELEMENTS(paths); access++) {
        g_autofree char *text = guest_files_read(files, paths[access], MAX_RESOURCE_BYTES, NULL);
        guest_resources_parse(resources, access, text);
    }
    const GuestSink *sink = &thread->context->sink;
    sink->name_devices(sink->data, thread->tenant, resources);
    thread->resources_us = g_get_monotonic_time() + RESOURCES_REST_S * G_TIME_SPAN_SECOND;
}

static void put_back(SessionThread *thread, const GArray *requests)
{
    for (guint i = 0; i < requests->len; i++)
        session_queue_add_request(thread->queue, &g_array_index(requests, SymbolRequest, i));
}

static void take_kallsyms(SessionThread *thread)
{
    g_autoptr(GBytes) text = NULL;
    g_autoptr(GError) error = NULL;
    if (session_queue_take_kallsyms(thread->queue, &text) &&
        !guest_namer_set_kallsyms(thread->namer, text, &error))
        warn(thread, error->message, LOSS_OF_ALL);
}

static bool can_do_without_root(const SessionThread *thread, GuestSpace space)
{
    return space == GUEST_KERNEL && (guest_namer_has_own_kallsyms(thread->namer) ||
                                     (thread->connection.has_no_root &&
                                      guest_options_give_copies(thread->settings->options)));
}

// The boot is checked after the requests are taken, so none of them can be of a later one.
static void resolve(SessionThread *thread, GuestSpace space)
{
    int64_t start_us = g_get_monotonic_time();
    g_autoptr(GArray) requests = session_queue_take_requests(thread->queue, space);
    take_kallsyms(thread);
    check_boot(thread);

    g_autoptr(GError) error = NULL;
    bool needs_root = !can_do_without_root(thread, space);
    if (thread->connection.root || !needs_root) {
        if (guest_namer_drop_stale(thread->namer, requests))
            warn_of_reboot(thread);
        if (space == GUEST_KERNEL)
            guest_namer_resolve_kernel(thread->namer, thread->connection.root, requests, &error);
        else
            guest_namer_resolve_user(thread->namer, thread->connection.root, requests, &error);
    }
    if (!check_root(thread) && needs_root)
        put_back(thread, requests);
    else if (error && g_error_matches(error, GUEST_ERROR, GUEST_ERROR_CHANGED))
        warn(thread, error->message, LOSS_TO_CHANGE);
    else if (error)
        warn(thread, error->message, space == GUEST_KERNEL ? LOSS_OF_ALL : LOSS_OF_SOME);
    thread->resolve_us[space] = space == GUEST_USER ? guest_rest_until_us(start_us, 2, 30) : 0;
}

// What takes nothing from the guest is resolved at once. The rest loads it, and so waits until the
// samples have been taken, if that is ever so.
static void resolve_if_due(SessionThread *thread, GuestSpace space)
{
    bool has_own = space == GUEST_KERNEL && guest_namer_has_own_kallsyms(thread->namer);
    bool is_time =
        thread->phase != GUEST_COLLECTING ||
        (thread->settings->is_endless && g_get_monotonic_time() >= thread->resolve_us[space]);
    if (!session_queue_has_requests(thread->queue, space) ||
        !(has_own || (is_time && (thread->connection.root || can_do_without_root(thread, space)))))
        return;
    take_permit(thread);
    resolve(thread, space);
    return_permit(thread);
}

// Returns false once collecting is over.
static bool await_next_pass(SessionThread *thread, int64_t at_us)
{
    thread->phase = session_queue_await(thread->queue, at_us);
    session_queue_get_identity(thread->queue, &thread->identity);
    take_kallsyms(thread);
    return thread->phase == GUEST_COLLECTING;
}

static void run_while_collecting(SessionThread *thread)
{
    for (int64_t at_us = 0; await_next_pass(thread, at_us);
         at_us = g_get_monotonic_time() + G_TIME_SPAN_SECOND) {
        if (guest_connection_is_due(&thread->connection))
            reach_root(thread);
        watch_root(thread);
        for (GuestSpace space = 0; space < GUEST_SPACE_COUNT; space++)
            resolve_if_due(thread, space);
        if (thread->settings->is_endless && g_get_monotonic_time() >= thread->resources_us)
            read_resources(thread);
    }
    session_queue_set_root(thread->queue, NULL);
}

static bool has_requests(SessionThread *thread)
{
    return session_queue_has_requests(thread->queue, GUEST_KERNEL) ||
           session_queue_has_requests(thread->queue, GUEST_USER);
}

static void run_at_end(SessionThread *thread)
{
    bool has_gone_too = thread->phase == GUEST_GONE &&
                        guest_root_needs_login(thread->settings->options, &thread->identity);
    // A connection may turn out to have been lost, to a reboot for one.
    for (int tries = thread->connection.root ? 2 : 1; tries > 0; tries--) {
        if (!has_gone_too && has_requests(thread) &&
            guest_connection_is_worth_last_try(&thread->connection))
            reach_root(thread);
        for (GuestSpace space = 0; space < GUEST_SPACE_COUNT; space++)
            resolve_if_due(thread, space);
    }
    if (!has_gone_too)
        read_resources(thread);
    bool is_absent = g_error_matches(thread->connection.fault, GUEST_ERROR, GUEST_ERROR_ABSENT);
    if (has_gone_too && !thread->settings->is_endless)
        warn(thread,
             "it was shut down or destroyed during the recording, before its symbols were read",
             LOSS_OF_ALL);
    else if (thread->connection.fault && !has_gone_too && (!is_absent || has_requests(thread)))
        warn(thread, thread->connection.fault->message, LOSS_OF_ALL);
}

// What stays unresolved is still marked with its boot, for `symbolize`.
static void settle_the_rest(SessionThread *thread)
{
    for (GuestSpace space = 0; space < GUEST_SPACE_COUNT; space++) {
        g_autoptr(GArray) requests = session_queue_take_requests(thread->queue, space);
        guest_namer_drop_stale(thread->namer, requests);
    }
}

void session_thread_run(SessionContext *context, RowId tenant, SessionQueue *queue, int cancel_fd)
{
    const GuestNamesSettings *settings = &context->settings;
    g_autoptr(GuestNamer) namer = guest_namer_new(settings->options, settings->debug_dirs,
                                                  &context->sink, &context->borrowers);
    SessionThread thread = { context, settings, tenant,
                             queue,   namer,    { settings->options, cancel_fd } };
    run_while_collecting(&thread);
    run_at_end(&thread);
    settle_the_rest(&thread);

    guest_connection_clear(&thread.connection);
    guest_identity_clear(&thread.identity);
}
