#include "host/guests/session_queue.h"

enum {
    MAX_WAITING_REQUESTS = 1 << 18
};

struct SessionQueue {
    GMutex lock;
    GCond wake;
    bool is_bounded;
    GuestPhase phase;
    GuestIdentity identity;
    GuestRoot *root;
    GArray *requests[GUEST_SPACE_COUNT];
    GBytes *kallsyms;  // set, and not yet taken
    bool has_kallsyms; // of this boot, taken or not
    bool is_kallsyms_new;
    bool is_outdated;
    bool wants_resources;
};

// Holds the lock to the end of the scope.
#define LOCK(queue)                                                                                \
    g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&(queue)->lock)

SessionQueue *session_queue_new(bool is_bounded)
{
    SessionQueue *queue = g_new0(SessionQueue, 1);
    g_mutex_init(&queue->lock);
    g_cond_init(&queue->wake);
    queue->is_bounded = is_bounded;
    for (GuestSpace space = 0; space < GUEST_SPACE_COUNT; space++)
        queue->requests[space] = symbol_requests_new();
    return queue;
}

void session_queue_free(SessionQueue *queue)
{
    for (GuestSpace space = 0; space < GUEST_SPACE_COUNT; space++)
        g_array_unref(queue->requests[space]);
    guest_identity_clear(&queue->identity);
    g_bytes_unref(queue->kallsyms);
    g_cond_clear(&queue->wake);
    g_mutex_clear(&queue->lock);
    g_free(queue);
}

void session_queue_set_identity(SessionQueue *queue, const GuestIdentity *identity)
{
    LOCK(queue);
    guest_identity_copy(&queue->identity, identity);
}

void session_queue_get_identity(SessionQueue *queue, GuestIdentity *identity)
{
    LOCK(queue);
    guest_identity_copy(identity, &queue->identity);
}

void session_queue_set_root(SessionQueue *queue, GuestRoot *root)
{
    LOCK(queue);
    g_clear_pointer(&queue->root, guest_root_unref);
    queue->root = root ? guest_root_ref(root) : NULL;
}

GuestRoot *session_queue_get_root(SessionQueue *queue)
{
    LOCK(queue);
    return queue->root ? guest_root_ref(queue->root) : NULL;
}

void session_queue_add_request(SessionQueue *queue, const SymbolRequest *request)
{
    LOCK(queue);
    GArray *requests = queue->requests[request->is_kernel ? GUEST_KERNEL : GUEST_USER];
    if (queue->is_bounded && requests->len == MAX_WAITING_REQUESTS)
        g_array_remove_range(requests, 0, requests->len / 2);
    symbol_requests_add(requests, request);
}

bool session_queue_has_requests(SessionQueue *queue, GuestSpace space)
{
    LOCK(queue);
    return queue->requests[space]->len > 0 && queue->phase < GUEST_CANCELLED;
}

GArray *session_queue_take_requests(SessionQueue *queue, GuestSpace space)
{
    LOCK(queue);
    GArray *requests = queue->requests[space];
    queue->requests[space] = symbol_requests_new();
    return requests;
}

void session_queue_set_kallsyms(SessionQueue *queue, GBytes *text)
{
    LOCK(queue);
    // At a reboot, what still waits may be of either boot.
    bool is_reboot = queue->has_kallsyms && !text;
    for (GuestSpace space = 0; space < GUEST_SPACE_COUNT && is_reboot; space++)
        g_array_set_size(queue->requests[space], 0);
    queue->is_outdated |= queue->has_kallsyms;
    queue->has_kallsyms = text != NULL;
    queue->is_kallsyms_new = true;
    g_bytes_unref(queue->kallsyms);
    queue->kallsyms = text ? g_bytes_ref(text) : NULL;
}

static bool take_flag(bool *flag)
{
    bool was_set = *flag;
    *flag = false;
    return was_set;
}

bool session_queue_take_kallsyms(SessionQueue *queue, GBytes **text)
{
    LOCK(queue);
    *text = g_steal_pointer(&queue->kallsyms);
    return take_flag(&queue->is_kallsyms_new);
}

void session_queue_note_outdated(SessionQueue *queue)
{
    LOCK(queue);
    queue->is_outdated = true;
}

bool session_queue_take_outdated(SessionQueue *queue)
{
    LOCK(queue);
    return take_flag(&queue->is_outdated);
}

void session_queue_want_resources(SessionQueue *queue)
{
    LOCK(queue);
    queue->wants_resources = true;
}

bool session_queue_take_resources_wanted(SessionQueue *queue)
{
    LOCK(queue);
    return take_flag(&queue->wants_resources) && queue->phase < GUEST_CANCELLED;
}

void session_queue_advance(SessionQueue *queue, GuestPhase phase)
{
    LOCK(queue);
    queue->phase = MAX(queue->phase, phase);
    g_cond_signal(&queue->wake);
}

GuestPhase session_queue_await(SessionQueue *queue, int64_t until_us)
{
    LOCK(queue);
    if (until_us && queue->phase == GUEST_COLLECTING)
        g_cond_wait_until(&queue->wake, &queue->lock, until_us);
    return queue->phase;
}
