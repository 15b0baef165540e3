#include "host/collect/interrupts/softirq_hooks.h"

#include "host/collect/bpf/loader.h"
#include "host/collect/interrupts/shared.h"
#include "mapping/kernel_file.h"

#include "host/collect/interrupts/interrupts.skel.h"

// Each change interrupts every CPU, so a pause is no shorter. Its length is random, so that it
// keeps step with no workload.
enum {
    SHORTEST_PAUSE_NS = 30000000,
    LONGEST_PAUSE_NS = 60000000,
    MOST_OWED_NS = 500000000, // for a pause that overran, as when this process was stopped
};

struct SoftirqHooks {
    struct interrupts_bpf *bpf;
    Writer *writer;
    GSList *links;
    GThreadPool *thread; // since attaching may wait for RCU; NULL where they never pause
};

// The exit comes first, so that no entry is left without one.
static bool attach(SoftirqHooks *hooks)
{
    hooks->bpf->bss->soft_watched_ns = clock_now_ns(CLOCK_MONOTONIC);
    return loader_attach_raw(&hooks->links, hooks->bpf->progs.on_soft_exit, "softirq_exit") &&
           loader_attach_raw(&hooks->links, hooks->bpf->progs.on_soft_entry, "softirq_entry");
}

// Returns for how long they were off.
static int64_t pause_hooks(SoftirqHooks *hooks, int64_t length_ns)
{
    int64_t start_ns = clock_now_ns(CLOCK_MONOTONIC);
    loader_detach(&hooks->links);
    g_usleep(length_ns / 1000);
    if (!attach(hooks)) {
        g_autoptr(GError) fault = NULL;
        loader_fail("softirqs are no longer measured", &fault);
        writer_warn_onward(hooks->writer, 0, "%s", fault->message);
    }
    int64_t paused_ns = clock_now_ns(CLOCK_MONOTONIC) - start_ns;
    writer_count(hooks->writer, "softirqs_unwatched_ns", paused_ns);
    return paused_ns;
}

static void count_twice(const SoftirqHooks *hooks, int64_t length_ns)
{
    hooks->bpf->bss->soft_doubled_until_ns = clock_now_ns(CLOCK_MONOTONIC) + length_ns;
    g_usleep(length_ns / 1000);
}

// Either half may come first, or a flood that ends meanwhile would count too little on average.
static void run_round(void *data, void *unused G_GNUC_UNUSED)
{
    SoftirqHooks *hooks = data;
    hooks->bpf->bss->is_flooded = false;
    int64_t length_ns = g_random_int_range(SHORTEST_PAUSE_NS, LONGEST_PAUSE_NS);
    int64_t ahead_ns = g_random_boolean() ? length_ns : 0;
    count_twice(hooks, ahead_ns);
    int64_t owed_ns = pause_hooks(hooks, length_ns) - ahead_ns;
    count_twice(hooks, MIN(owed_ns, MOST_OWED_NS));
}

// Those must not be interrupted.
static bool has_tickless_cpus(void)
{
    char list[8];
    return kernel_file_peek(list, sizeof list, "/sys/devices/system/cpu/nohz_full") &&
           g_ascii_isdigit(*list);
}

SoftirqHooks *softirq_hooks_new(struct interrupts_bpf *bpf, Writer *writer)
{
    SoftirqHooks *hooks = g_new(SoftirqHooks, 1);
    *hooks = (SoftirqHooks){ bpf, writer };
    if (!has_tickless_cpus())
        hooks->thread = g_thread_pool_new(run_round, NULL, 1, false, NULL);
    if (!attach(hooks))
        g_clear_pointer(&hooks, softirq_hooks_free);
    return hooks;
}

void softirq_hooks_free(SoftirqHooks *hooks)
{
    int cause = errno;
    if (hooks->thread)
        g_thread_pool_free(hooks->thread, true, true);
    loader_detach(&hooks->links);
    g_free(hooks);
    errno = cause;
}

void softirq_hooks_relieve(SoftirqHooks *hooks)
{
    if (hooks->thread)
        g_thread_pool_push(hooks->thread, hooks, NULL);
}
