// Sizes, loads and attaches the ledger's BPF program, to suit this kernel and host.
#include "host/collect/ledger/probe.h"

#include "host/collect/bpf/kernel_types.h"
#include "host/collect/bpf/loader.h"
#include "host/collect/bpf/maps.h"
#include "host/collect/ledger/ledger.skel.h"
#include "mapping/kernel_file.h"

#include <glib-unix.h>
#include <sys/sysinfo.h>

// A slot is held for two readings after its thread has ended, so the spare ones set the rate of
// forks that can be followed. An LRU map lets each CPU hoard entries, which the others cannot use.
enum {
    SPARE_SLOTS = 32768,
    SPARE_SLOTS_PER_CPU = 256,
    LEAST_EXIT_PAIRS = 8192,
    EXIT_PAIRS_PER_CPU = 256,
    REALTIME_CLOCKS_PER_CPU = 64,
    THROTTLE_CLOCKS_PER_CPU = 512,
    LEAST_THROTTLE_CLOCKS = 8192,
    HOARDED_PER_CPU = 256,
    LEAST_RING_BYTES = 2 << 20,
    RING_BYTES_PER_CPU = 16 << 10,
    MOST_TIDS = 4 << 20,
};

// The limit may have been lowered since some threads began, or may yet be raised.
static unsigned read_tid_limit(void)
{
    int64_t limit = kernel_file_number(MOST_TIDS, "/proc/sys/kernel/pid_max");
    return CLAMP(8 * limit, TIDS_PER_PAGE, MOST_TIDS);
}

static unsigned count_threads(void)
{
    char text[128];
    const char *slash =
        kernel_file_peek(text, sizeof(text), "/proc/loadavg") ? strchr(text, '/') : NULL;
    return slash ? MIN(g_ascii_strtoull(slash + 1, NULL, 10), MOST_TIDS) : 0;
}

// In a table that is two thirds full, one key in 400,000 finds no place.
static void size_exits(const Probe *probe, struct ledger_bpf *bpf)
{
    unsigned pairs = MAX(LEAST_EXIT_PAIRS, EXIT_PAIRS_PER_CPU * get_nprocs());
    bpf_map__set_max_entries(bpf->maps.exits,
                             probe->kvm.exit_format ? round_up_to_power(pairs * 3 / 2) : 1);
}

static void size_maps(Probe *probe, struct ledger_bpf *bpf)
{
    unsigned cpus = get_nprocs();
    probe->cpu_count = MAX(libbpf_num_possible_cpus(), 1);
    probe->slot_count =
        SLOT_FIRST_THREAD + SPARE_SLOTS + SPARE_SLOTS_PER_CPU * cpus + 2 * count_threads();
    unsigned ring_bytes = round_up_to_power(MAX(LEAST_RING_BYTES, RING_BYTES_PER_CPU * cpus));
    unsigned clocks = REALTIME_CLOCKS_PER_CPU * cpus;
    if (bpf->rodata->has_throttle_hooks)
        clocks = MAX(LEAST_THROTTLE_CLOCKS, THROTTLE_CLOCKS_PER_CPU * cpus);

    bpf_map__set_max_entries(bpf->maps.ledger_cpus, probe->cpu_count);
    bpf_map__set_max_entries(bpf->maps.ledger_threads, probe->slot_count);
    bpf_map__set_max_entries(bpf->maps.free_slots, probe->slot_count);
    bpf_map__set_max_entries(bpf->maps.tid_pages, read_tid_limit() / TIDS_PER_PAGE);
    bpf_map__set_max_entries(bpf->maps.wait_samples, ring_bytes);
    bpf_map__set_max_entries(bpf->maps.events, ring_bytes);
    bpf_map__set_max_entries(bpf->maps.throttle_clocks,
                             clocks + HOARDED_PER_CPU * probe->cpu_count);
    bpf->rodata->slot_count = probe->slot_count;
    bpf->rodata->ring_bytes = ring_bytes;
    bpf->rodata->clock_count = clocks;
}

static void choose_throttle_clock(Probe *probe, struct ledger_bpf *bpf)
{
    bool needs_hooks = !kernel_has_field("cfs_rq", "throttled_clock_self_time") &&
                       kernel_has_field("cfs_rq", "throttle_count");
    bool has_hooks = needs_hooks && kernel_has_function("tg_throttle_down") &&
                     kernel_has_function("tg_unthrottle_up");
    bpf->rodata->has_throttle_hooks = has_hooks;
    bpf_program__set_autoload(bpf->progs.on_throttle, has_hooks);
    bpf_program__set_autoload(bpf->progs.on_unthrottle, has_hooks);
    probe->knows_quota = has_hooks || !needs_hooks;
}

static gboolean on_rings(G_GNUC_UNUSED int fd, G_GNUC_UNUSED GIOCondition condition, void *probe)
{
    probe_drain(probe);
    return G_SOURCE_CONTINUE;
}

// The exit counts are those of the copy that has KVM's hooks.
static bool map_exits(Probe *probe, const struct ledger_bpf *bpf)
{
    if (!probe->kvm.exit_format)
        return true;
    probe->exits = map_mmap(bpf->maps.exits);
    if (!probe->exits)
        return false;
    probe->exit_count = bpf_map__max_entries(bpf->maps.exits);
    for (unsigned i = 0; i < probe->cpu_count; i++)
        probe->cpus[i].exit_mask = probe->exit_count - 1;
    return true;
}

static bool open_maps(Probe *probe)
{
    struct ledger_bpf *bpf = probe->bpf;
    probe->sampling = &bpf->bss->sampling;
    probe->counters = &bpf->bss->counters;
    probe->holdings = &bpf->bss->holdings;
    probe->cpus = map_mmap(bpf->maps.ledger_cpus);
    probe->threads = map_mmap(bpf->maps.ledger_threads);
    if (!probe->cpus || !probe->threads || !map_exits(probe, bpf))
        return false;
    const ProbeHandlers *to = &probe->handlers;
    probe->rings = ring_buffer__new(bpf_map__fd(bpf->maps.events), to->on_event, to->data, NULL);
    return probe->rings && ring_buffer__add(probe->rings, bpf_map__fd(bpf->maps.wait_samples),
                                            to->on_sample, to->data) == 0;
}

// What ends a state is attached before what begins it, or a thread could be left in it.
static bool attach(Probe *probe, struct ledger_bpf *bpf)
{
    if (bpf->rodata->has_throttle_hooks) {
        bpf->links.on_unthrottle = bpf_program__attach(bpf->progs.on_unthrottle);
        bpf->links.on_throttle = bpf_program__attach(bpf->progs.on_throttle);
        probe->knows_quota = bpf->links.on_unthrottle && bpf->links.on_throttle;
    }
#define ATTACH(name) (bpf->links.name = bpf_program__attach(bpf->progs.name))
    return ATTACH(on_cgroup_mkdir) && ATTACH(on_cgroup_rmdir) && ATTACH(on_rename) &&
           ATTACH(on_migrate) && ATTACH(on_switch) && ATTACH(on_wakeup) && ATTACH(on_wakeup_new) &&
           ATTACH(on_cgroup_attach) && ATTACH(on_signal) && ATTACH(on_freeze) &&
           (probe->awaits_kvm || kvm_hooks_attach(&probe->kvm, bpf));
#undef ATTACH
}

static bool seed(struct ledger_bpf *bpf)
{
    update_run_queue_clock();
    return iterator_run(bpf->progs.seed);
}

static void set_up_first(Probe *probe, struct ledger_bpf *bpf, int hierarchy_id)
{
    bpf->rodata->hierarchy_id = hierarchy_id;
    bpf->bss->sampling.period_ns = LEAST_PERIOD_NS;
    choose_throttle_clock(probe, bpf);
    bpf_program__set_autoload(bpf->progs.has_core_scheduling,
                              kernel_has_field("rq", "core_enabled"));
    size_maps(probe, bpf);
}

// The second copy shares the settings of the first, and all of its maps but the exit counts.
static bool set_up_late(const struct ledger_bpf *first, struct ledger_bpf *bpf)
{
    *bpf->rodata = *first->rodata;
    for (struct bpf_program *each = NULL; (each = bpf_object__next_program(bpf->obj, each));)
        bpf_program__set_autoload(each, each == bpf->progs.seed);
    for (struct bpf_map *map = NULL; (map = bpf_object__next_map(bpf->obj, map));) {
        if (map != bpf->maps.exits && map != bpf->maps.rodata &&
            bpf_map__reuse_fd(map, bpf_object__find_map_fd_by_name(first->obj, bpf_map__name(map))))
            return false;
    }
    return true;
}

// Returns NULL and sets errno on failure.
static struct ledger_bpf *load_once(Probe *probe, Writer *writer, int hierarchy_id, bool may_cast)
{
    const struct ledger_bpf *first = probe->bpf;
    struct ledger_bpf *bpf = ledger_bpf__open_opts(loader_options());
    if (!bpf)
        return NULL;
    if (!first)
        set_up_first(probe, bpf, hierarchy_id);
    bool is_ready = !first || set_up_late(first, bpf);
    if (probe->awaits_kvm)
        kvm_hooks_leave_out(bpf);
    else
        kvm_hooks_choose(&probe->kvm, bpf, may_cast, writer);
    size_exits(probe, bpf);
    if (is_ready && loader_load(bpf->skeleton))
        return bpf;
    int cause = errno;
    ledger_bpf__destroy(bpf);
    errno = cause;
    return NULL;
}

// A kernel that has the cast may still refuse it, as it does while its JIT is off.
static struct ledger_bpf *load(Probe *probe, Writer *writer, int hierarchy_id)
{
    bool may_cast = kernel_has_function("bpf_rdonly_cast") && kernel_has_module_types("kvm_amd");
    struct ledger_bpf *bpf = load_once(probe, writer, hierarchy_id, may_cast);
    return bpf || !may_cast ? bpf : load_once(probe, writer, hierarchy_id, false);
}

static const char *start_probe(Probe *probe, Collection *collection, int hierarchy_id)
{
    probe->awaits_kvm = !kvm_is_loaded();
    struct ledger_bpf *bpf = probe->bpf = load(probe, collection->writer, hierarchy_id);
    if (!bpf)
        return "cannot load the ledger's BPF program";
    if (!open_maps(probe))
        return "cannot map the ledger's arrays";
    if (!attach(probe, bpf))
        return "cannot attach the ledger's BPF program";
    return seed(bpf) ? NULL : "cannot list the threads through BPF";
}

Probe *probe_new(Collection *collection, int hierarchy_id, const ProbeHandlers *handlers,
                 GError **error)
{
    if (!loader_prepare(collection->settings, error))
        return NULL;
    Probe *probe = g_new0(Probe, 1);
    probe->handlers = *handlers;
    const char *fault = start_probe(probe, collection, hierarchy_id);
    if (fault) {
        loader_fail(fault, error);
        probe_free(probe);
        return NULL;
    }
    int events_fd = bpf_map__fd(probe->bpf->maps.events);
    probe->ring_watch = g_unix_fd_add(events_fd, G_IO_IN, on_rings, probe);
    return probe;
}

static void detach_kvm(Probe *probe)
{
    loader_detach(&probe->kvm.interrupt_links);
    if (probe->late_bpf)
        ledger_bpf__detach(probe->late_bpf);
}

bool probe_add_kvm(Probe *probe, Writer *writer, GError **error)
{
    probe->awaits_kvm = false;
    struct ledger_bpf *bpf = load(probe, writer, (int)probe->bpf->rodata->hierarchy_id);
    probe->late_bpf = bpf;
    if (bpf && map_exits(probe, bpf) && kvm_hooks_attach(&probe->kvm, bpf) && seed(bpf))
        return true;
    loader_fail("KVM was loaded, but its VMs' exits and halts cannot be followed", error);
    detach_kvm(probe);
    probe->kvm.knows_halts = false;
    return false;
}

void probe_detach(Probe *probe)
{
    detach_kvm(probe);
    g_clear_handle_id(&probe->ring_watch, g_source_remove);
    if (probe->bpf)
        ledger_bpf__detach(probe->bpf);
}

void probe_free(Probe *probe)
{
    struct ledger_bpf *bpf = probe->bpf;
    probe_detach(probe);
    ring_buffer__free(probe->rings);
    if (bpf) {
        map_munmap(bpf->maps.ledger_cpus, probe->cpus);
        map_munmap(bpf->maps.ledger_threads, probe->threads);
        map_munmap((probe->late_bpf ?: bpf)->maps.exits, probe->exits);
        ledger_bpf__destroy(probe->late_bpf);
        ledger_bpf__destroy(bpf);
    }
    g_free(probe);
}
