#include "host/guests/steal/poller.h"

#include "base/worker.h"

#include <sys/eventfd.h>
#include <unistd.h>

enum {
    MAX_FILE_BYTES = 1 << 20
};

// One guest's root, as the poller has it open. It is counted with g_atomic_rc_box, and is the
// worker's job.
typedef struct {
    RowId tenant;
    GuestRoot *root;
    int cancel_fd;
    int is_cancelled; // atomic
    int64_t due_us;   // INT64_MAX while it is being polled

    // These belong to the worker's thread.
    GuestFiles *files;
    Ssh *helper;
    char *text;
    int64_t next_us;
    int helper_fd;
    bool has_reading;
    Reading reading;
} Poll;

struct StealPoller {
    StealPollFunc *deliver;
    void *data;
    Worker *worker;
    GHashTable *polls; // by tenant
};

static void end_children(Poll *poll)
{
    g_clear_pointer(&poll->helper, ssh_free);
    g_clear_pointer(&poll->files, guest_files_free);
}

static void poll_clear(void *data)
{
    Poll *poll = data;
    end_children(poll);
    guest_root_unref(poll->root);
    g_free(poll->text);
    close(poll->cancel_fd);
    if (poll->helper_fd >= 0)
        close(poll->helper_fd);
}

static void poll_unref(void *poll)
{
    g_atomic_rc_box_release_full(poll, poll_clear);
}

static void poll_cancel(void *data)
{
    Poll *poll = data;
    g_atomic_int_set(&poll->is_cancelled, true);
    eventfd_write(poll->cancel_fd, 1);
    poll_unref(poll);
}

static const char *read_file(const char *path, void *data)
{
    Poll *poll = data;
    g_free(poll->text);
    return poll->text = guest_files_read_often(poll->files, path, MAX_FILE_BYTES);
}

static void run_poll(void *data)
{
    Poll *poll = data;
    int64_t start_us = g_get_monotonic_time();
    g_autoptr(GError) error = NULL;
    if (!poll->files && (poll->files = guest_root_read(poll->root, poll->cancel_fd, &error)))
        poll->helper = guest_root_start_helper(poll->root, poll->files, &poll->helper_fd);
    if (poll->files) {
        guest_files_begin_job(poll->files);
        poll->has_reading = poll->helper_fd < 0 && !reading_take(&poll->reading, read_file, poll);
    }
    const GError *fault = poll->files ? guest_files_fault(poll->files) : error;
    if (fault && !g_atomic_int_get(&poll->is_cancelled))
        guest_root_set_fault(poll->root, fault);
    // A reader that hangs is slow to end, which the collector's thread must not wait for.
    if (fault)
        end_children(poll);
    poll->next_us = guest_rest_until_us(start_us, 1, 3);
}

static void finish_poll(void *data, void *owner)
{
    Poll *poll = data;
    const StealPoller *poller = owner;
    poll->due_us = poll->next_us;
    if (poll->has_reading || poll->helper_fd >= 0)
        poller->deliver(poll->tenant, poll->has_reading ? &poll->reading : NULL, poll->helper_fd,
                        poller->data);
    poll->helper_fd = -1;
    poll->has_reading = false;
}

// A reading is set beside the host's counters as it arrives, so it is urgent.
static const WorkerType poll_worker = {
    .name = "guest-steal",
    .threads = 16,
    .keeps_threads = true,
    .is_urgent = true,
    .run = run_poll,
    .finish = finish_poll,
    .free_job = poll_unref,
};

StealPoller *steal_poller_new(StealPollFunc *deliver, void *data)
{
    StealPoller *poller = g_new(StealPoller, 1);
    *poller =
        (StealPoller){ deliver, data, worker_new(&poll_worker, poller),
                       g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, poll_cancel) };
    return poller;
}

void steal_poller_free(StealPoller *poller)
{
    g_hash_table_unref(poller->polls);
    worker_free(poller->worker);
    g_free(poller);
}

void steal_poller_poll(StealPoller *poller, RowId tenant, GuestRoot *root)
{
    Poll *poll = g_hash_table_lookup(poller->polls, &tenant);
    if (!root || (poll && poll->root != root)) {
        g_hash_table_remove(poller->polls, &tenant);
        return;
    }
    if (!poll) {
        poll = g_atomic_rc_box_new(Poll);
        *poll = (Poll){ tenant, guest_root_ref(root), eventfd(0, EFD_CLOEXEC), .helper_fd = -1 };
        g_hash_table_insert(poller->polls, &poll->tenant, poll);
    }
    if (g_get_monotonic_time() < poll->due_us)
        return;
    poll->due_us = INT64_MAX;
    worker_add(poller->worker, tenant, g_atomic_rc_box_acquire(poll));
}
