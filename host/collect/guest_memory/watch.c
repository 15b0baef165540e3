#include "host/collect/guest_memory/watch.h"

#include "host/collect/guest_memory/view.h"

#include <bpf/bpf.h>
#include <fcntl.h>
#include <unistd.h>

// Searching is costly, and of a guest that is not Linux it would never end.
enum {
    FIRST_PAUSE_US = G_USEC_PER_SEC,
    LONGEST_PAUSE_US = 256 * G_USEC_PER_SEC,
};

enum {
    STACKS_PERIOD_US = G_USEC_PER_SEC,
    MODULES_PERIOD_US = G_USEC_PER_SEC,
    RESOURCES_PERIOD_US = 30 * G_USEC_PER_SEC,
    KALLSYMS_PAUSE_US = 5 * G_USEC_PER_SEC, // or a guest could keep us decoding them
};

struct GuestWatch {
    pid_t host_pid;
    MemslotTable *memslots;
    int views;
    unsigned still_limit;
    bool unwinds_users;

    GuestMemory *memory;
    uint64_t generation;
    GArray *candidates;
    GuestKernel *kernel; // the one that runs
    uint64_t jiffies;
    unsigned still_samples; // since its clock last moved, or since the last search
    bool has_just_ticked;

    bool has_given_kallsyms;
    uint64_t modules_mark; // as of then
    int64_t modules_due_us;
    int64_t resources_due_us;

    GuestStacks *stacks; // of that kernel
    int64_t stacks_due_us;
    bool has_unknown_orc;

    int64_t retry_us; // 0 before the first search
    int64_t pause_us;
};

GuestWatch *guest_watch_new(pid_t host_pid, MemslotTable *memslots, int views, unsigned still_limit,
                            bool unwinds_users)
{
    GuestWatch *watch = g_new(GuestWatch, 1);
    *watch = (GuestWatch){ host_pid, memslot_table_ref(memslots), fcntl(views, F_DUPFD_CLOEXEC, 0),
                           still_limit, unwinds_users };
    return watch;
}

static void drop_kernel(GuestWatch *watch)
{
    for (unsigned i = 0; i < watch->kernel->cpus->len; i++) {
        ViewKey key = { watch->host_pid, g_array_index(watch->kernel->cpus, GuestCpu, i).apic_id };
        bpf_map_delete_elem(watch->views, &key);
    }
    g_clear_pointer(&watch->stacks, guest_stacks_free);
    g_clear_pointer(&watch->kernel, guest_kernel_unref);
    watch->has_given_kallsyms = false;
    watch->modules_due_us = watch->resources_due_us = watch->retry_us = watch->pause_us = 0;
}

void guest_watch_free(GuestWatch *watch)
{
    if (watch->kernel)
        drop_kernel(watch);
    g_clear_pointer(&watch->candidates, g_array_unref);
    g_clear_pointer(&watch->memory, guest_memory_unref);
    memslot_table_unref(watch->memslots);
    close(watch->views);
    g_free(watch);
}

static void publish(const GuestWatch *watch, GuestEvents *events)
{
    GuestView view = { .generation = watch->generation,
                       .ram = *guest_memory_ram(watch->memory),
                       .layout = watch->kernel->layout };
    view.layout.skips_user_stack = !watch->unwinds_users;
    for (unsigned i = 0; i < watch->kernel->cpus->len && !events->fault; i++) {
        view.cpu = g_array_index(watch->kernel->cpus, GuestCpu, i);
        if (bpf_map_update_elem(watch->views, &(ViewKey){ watch->host_pid, view.cpu.apic_id },
                                &view, 0))
            g_set_error(&events->fault, GUEST_MEMORY_ERROR, 0, "there is room for only %d vCPUs",
                        MAX_VIEWED_VCPUS);
    }
}

// Looks at the memslots afresh, unless that was done too lately.
static bool reopen_memory(GuestWatch *watch, GuestEvents *events)
{
    if (g_get_monotonic_time() < watch->retry_us)
        return false;
    watch->pause_us = CLAMP(watch->pause_us * 2, FIRST_PAUSE_US, LONGEST_PAUSE_US);
    watch->retry_us = g_get_monotonic_time() + watch->pause_us;
    GuestMemory *memory = memslot_table_open_memory(watch->memslots, watch->host_pid,
                                                    &watch->generation, &events->fault);
    if (!memory)
        return false;
    g_clear_pointer(&watch->memory, guest_memory_unref);
    watch->memory = memory;
    return true;
}

static void check_kernel(GuestWatch *watch, GuestActivity activity, GuestEvents *events)
{
    // Samples come late, so those after a tick may be from before it, of a guest that is now
    // paused.
    if (watch->has_just_ticked)
        watch->still_samples = 0;
    watch->has_just_ticked = guest_kernel_has_ticked(watch->memory, watch->kernel, watch->jiffies);
    if (watch->has_just_ticked) {
        watch->jiffies = guest_load(watch->memory, watch->kernel->jiffies);
        watch->still_samples = 0;
        // Walks also fail once the memslots have changed, as when memory is plugged in.
        if (activity.walks * 2 < activity.samples && reopen_memory(watch, events))
            publish(watch, events);
    } else if (watch->still_samples >= watch->still_limit) {
        drop_kernel(watch);
        events->has_lost_kernel = true;
    }
}

static bool adopt_running_kernel(GuestWatch *watch, GuestEvents *events)
{
    for (unsigned i = 0; watch->candidates && i < watch->candidates->len; i++) {
        const GuestCandidate *candidate = &g_array_index(watch->candidates, GuestCandidate, i);
        if (!guest_kernel_has_ticked(watch->memory, candidate->kernel, candidate->jiffies))
            continue;
        watch->kernel = guest_kernel_ref(candidate->kernel);
        watch->stacks = guest_stacks_new(watch->kernel);
        watch->stacks_due_us = 0;
        watch->jiffies = candidate->jiffies;
        watch->still_samples = 0;
        watch->pause_us = 0;
        g_clear_pointer(&watch->candidates, g_array_unref);
        publish(watch, events);
        return true;
    }
    return false;
}

static void seek_kernel(GuestWatch *watch, GuestEvents *events)
{
    bool is_first = !watch->retry_us;
    if (adopt_running_kernel(watch, events) ||
        !(is_first || watch->still_samples >= watch->still_limit) || !reopen_memory(watch, events))
        return;
    watch->still_samples = 0;
    g_clear_pointer(&watch->candidates, g_array_unref);
    watch->candidates = guest_kernel_search(watch->memory, &events->fault);
    if (watch->candidates && !adopt_running_kernel(watch, events) && !is_first)
        g_set_error(
            &events->fault, GUEST_MEMORY_ERROR, 0,
            "the only Linux kernel in its memory has stopped: it is booting, or has crashed");
}

static void set_fault(GuestEvents *events, const char *cause)
{
    if (!events->fault)
        g_set_error_literal(&events->fault, GUEST_MEMORY_ERROR, 0, cause);
}

static void give_kallsyms(GuestWatch *watch, GuestEvents *events)
{
    int64_t now_us = g_get_monotonic_time();
    if (now_us < watch->modules_due_us)
        return;
    uint64_t mark = guest_kernel_mark_modules(watch->memory, watch->kernel);
    bool has_changed = !watch->has_given_kallsyms || mark != watch->modules_mark;
    watch->modules_due_us = now_us + (has_changed ? KALLSYMS_PAUSE_US : MODULES_PERIOD_US);
    if (!has_changed)
        return;
    if (watch->has_given_kallsyms)
        guest_stacks_forget_kernel_code(watch->stacks);
    events->kallsyms = guest_kernel_read_kallsyms(watch->memory, watch->kernel);
    watch->has_given_kallsyms = events->kallsyms != NULL;
    watch->modules_mark = mark;
    if (!events->kallsyms)
        set_fault(events, "its kernel's symbol tables are damaged, or swapped out on the host");
}

static void give_resources(GuestWatch *watch, GuestEvents *events)
{
    int64_t now_us = g_get_monotonic_time();
    if (now_us < watch->resources_due_us && !events->kallsyms)
        return;
    watch->resources_due_us = now_us + RESOURCES_PERIOD_US;
    events->resources = guest_kernel_read_resources(watch->memory, watch->kernel);
}

void guest_watch_examine(GuestWatch *watch, GuestActivity activity, GuestEvents *events)
{
    watch->still_samples += activity.samples;
    if (watch->kernel)
        check_kernel(watch, activity, events);
    if (!watch->kernel)
        seek_kernel(watch, events);
    events->is_undecided = watch->candidates;
    if (!watch->kernel || !activity.samples)
        return;
    give_kallsyms(watch, events);
    give_resources(watch, events);
    if (!watch->kernel->fields.has_files)
        set_fault(events, "its kernel keeps mappings in an unknown way, so frames have no files");
    if (watch->has_unknown_orc)
        set_fault(
            events,
            "its kernel's ORC tables are of an unknown format or swapped out, so the kernel's "
            "functions have no callers" HINT "its processes and names are unharmed");
    events->fault = events->fault ?: guest_stacks_take_fault(watch->stacks);
}

void guest_watch_find_stacks(GuestWatch *watch, UserUnwinder *unwinder, GuestSample *const *samples,
                             size_t count)
{
    if (!watch->kernel)
        return;
    int64_t now_us = g_get_monotonic_time();
    if (now_us >= watch->stacks_due_us) {
        guest_stacks_renew(watch->stacks);
        watch->stacks_due_us = now_us + STACKS_PERIOD_US;
    }
    watch->has_unknown_orc = !guest_stacks_find(
        watch->stacks, watch->memory, watch->unwinds_users ? unwinder : NULL, samples, count);
}
