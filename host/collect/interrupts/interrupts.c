// The time that interrupts take out of each tenant's run time. The scheduler counts it as the
// tenant's own, so no guest sees it as steal. The softirqs that receive packets are also
// charged to the tenants whose packets those are.

#include "host/collect/bpf/loader.h"
#include "host/collect/bpf/maps.h"
#include "host/collect/interrupts/packets.h"
#include "host/collect/interrupts/softirq_hooks.h"
#include "host/collect/ledger/ledger.h"
#include "host/collect/nets/links.h"

#include "host/collect/interrupts/interrupts.skel.h"

#include <glib-unix.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#define NOT_MEASURED "interrupts are not measured"

// Emptying the map visits every bucket, so it is no larger than the CPUs can fill in an interval.
// Where that is more than MOST_SUMS, it is emptied more often instead.
enum {
    SUMS_PER_CPU_S = 1024,
    MOST_SUMS = 1 << 18,
};

// The hard interrupts. Each has tracepoints called NAME_entry and NAME_exit.
static const struct {
    const char *name;
    bool is_optional; // x86's own vectors
} kinds[] = {
    { "irq_handler" },
    { "local_timer", .is_optional = true },
    { "call_function", .is_optional = true },
    { "call_function_single", .is_optional = true },
};

typedef struct {
    Collection *collection;
    struct interrupts_bpf *bpf;
    Packets *packets; // NULL where softirqs are not traced to tenants
    GSList *links;
    SoftirqHooks *softirqs;
    struct ring_buffer *news;
    unsigned timer;
    unsigned news_watch;
} Interrupts;

static bool attach(Interrupts *interrupts, const struct bpf_program *program, const char *kind,
                   const char *edge)
{
    g_autofree char *tracepoint = g_strconcat(kind, edge, NULL);
    return loader_attach_raw(&interrupts->links, program, tracepoint);
}

// Exits come first, so that no entry is left without one.
static bool attach_all(Interrupts *interrupts)
{
    const typeof(interrupts->bpf->progs) *programs = &interrupts->bpf->progs;
    for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++) {
        bool is_attached = attach(interrupts, programs->on_hard_exit, kinds[i].name, "_exit") &&
                           attach(interrupts, programs->on_hard_entry, kinds[i].name, "_entry");
        if (!is_attached && !kinds[i].is_optional)
            return false;
    }
    interrupts->softirqs = softirq_hooks_new(interrupts->bpf, interrupts->collection->writer);
    return interrupts->softirqs;
}

static int on_news(void *state, void *news, size_t size G_GNUC_UNUSED)
{
    Interrupts *interrupts = state;
    if (*(const InterruptNews *)news == NEWS_FLOOD)
        softirq_hooks_relieve(interrupts->softirqs);
    else
        g_clear_pointer(&interrupts->bpf->links.on_poll, bpf_link__destroy);
    return 0;
}

static gboolean on_ring(int fd G_GNUC_UNUSED, GIOCondition condition G_GNUC_UNUSED, void *ring)
{
    ring_buffer__consume(ring);
    return G_SOURCE_CONTINUE;
}

static void interrupts_stop(void *state)
{
    Interrupts *interrupts = state;
    g_clear_handle_id(&interrupts->news_watch, g_source_remove);
    g_clear_pointer(&interrupts->softirqs, softirq_hooks_free);
    g_clear_handle_id(&interrupts->timer, g_source_remove);
    loader_detach(&interrupts->links);
    g_clear_pointer(&interrupts->packets, packets_free);
}

static void interrupts_free(void *state)
{
    Interrupts *interrupts = state;
    interrupts_stop(interrupts);
    ring_buffer__free(interrupts->news);
    interrupts_bpf__destroy(interrupts->bpf);
    g_free(interrupts);
}

static unsigned count_sums(const CollectSettings *settings)
{
    int64_t seconds = MAX(settings->interval_ns / NS_PER_S, 1);
    return (unsigned)MIN(SUMS_PER_CPU_S * seconds * get_nprocs(), MOST_SUMS);
}

static bool load_program(Interrupts *interrupts, GError **error)
{
    struct interrupts_bpf *bpf = interrupts->bpf = interrupts_bpf__open_opts(loader_options());
    if (!bpf)
        return loader_fail(NOT_MEASURED, error);
    bpf_map__set_max_entries(bpf->maps.irq_sums, count_sums(interrupts->collection->settings));
    bpf_map__set_max_entries(bpf->maps.packet_sums, count_sums(interrupts->collection->settings));
    bpf->rodata->our_namespace = network_namespace_inode(getpid());
    if (!ledger_share(interrupts->collection->ledger, bpf->obj, error))
        return false;
    if (loader_load(bpf->skeleton))
        interrupts->news =
            ring_buffer__new(bpf_map__fd(bpf->maps.irq_news), on_news, interrupts, NULL);
    return (interrupts->news && attach_all(interrupts)) || loader_fail(NOT_MEASURED, error);
}

static void *interrupts_open(Collection *collection, GError **error)
{
    Interrupts *interrupts = g_new0(Interrupts, 1);
    interrupts->collection = collection;
    if (!load_program(interrupts, error)) {
        interrupts_free(interrupts);
        return NULL;
    }
    writer_set_meta(collection->writer, field_figure("knows_interrupts", 1));
    struct interrupts_bpf *bpf = interrupts->bpf;
    if (collection->indirect && collection->links &&
        (bpf->links.on_poll = bpf_program__attach(bpf->progs.on_poll)))
        interrupts->packets = packets_new(collection, bpf->maps.irq_nesting, bpf->maps.packet_sums);
    return interrupts;
}

static void add_row(const void *key, const void *value, void *data)
{
    const Collection *collection = data;
    const InterruptKey *place = key;
    const InterruptSums *sums = value;
    writer_add(collection->writer,
               &(InterruptRow){
                   .tenant = ledger_owner(collection->ledger, place->slot).tenant,
                   .cpu = place->cpu,
                   .hard_ns = (Figure)sums->hard_ns,
                   .soft_ns = (Figure)sums->soft_ns,
               });
}

static void take_sums(void *state)
{
    Interrupts *interrupts = state;
    map_drain(interrupts->bpf->maps.irq_sums, add_row, interrupts->collection);
    take_lost_count(interrupts->collection->writer, "interrupts_lost",
                    &interrupts->bpf->bss->lost_interrupts);
    if (!interrupts->packets)
        return;
    packets_take(interrupts->packets);
    take_lost_count(interrupts->collection->writer, "indirect_work_lost",
                    &interrupts->bpf->bss->lost_packets);
}

static gboolean on_timer(void *state)
{
    take_sums(state);
    return G_SOURCE_CONTINUE;
}

static void interrupts_start(void *state)
{
    Interrupts *interrupts = state;
    map_drain(interrupts->bpf->maps.irq_sums, NULL, NULL);
    map_drain(interrupts->bpf->maps.packet_sums, NULL, NULL);
    interrupts->bpf->bss->lost_interrupts = interrupts->bpf->bss->lost_packets = 0;
    ledger_watch(interrupts->collection->ledger, &(LedgerWatcher){ interrupts, take_sums });
    interrupts->news_watch = g_unix_fd_add(bpf_map__fd(interrupts->bpf->maps.irq_news), G_IO_IN,
                                           on_ring, interrupts->news);

    int64_t filling_ns = MOST_SUMS / SUMS_PER_CPU_S * NS_PER_S / get_nprocs();
    if (filling_ns < interrupts->collection->settings->interval_ns)
        interrupts->timer = g_timeout_add(filling_ns / NS_PER_MS, on_timer, interrupts);
}

static void interrupts_read(void *state, const Tick *tick G_GNUC_UNUSED)
{
    take_sums(state);
}

static void interrupts_flush(void *state, const Tick *tick)
{
    Interrupts *interrupts = state;
    if (interrupts->packets)
        packets_flush(interrupts->packets, tick);
}

const Source interrupts_source = {
    .name = "interrupts",
    .needs = PART_LEDGER,
    .uses = PART_INDIRECT | PART_LINKS,
    .open = interrupts_open,
    .start = interrupts_start,
    .read = interrupts_read,
    .flush = interrupts_flush,
    .stop = interrupts_stop,
    .free = interrupts_free,
};
