// busy_serve DIR MIB TENANTS SECONDS: what `serve` leaves of so long on a made-up host of 64 CPUs.
//
// A fifth of the tenants are VMs. All of them run and wait all the time, on any CPU and behind any
// other, in code whose stacks seldom repeat. Every half hour has an incident. To save time a
// reading covers a minute, so the live recording reaches further than it would, and the history as
// far.

#include "tests/fixtures/fake_serve.h"

#include <stdlib.h>

#define READING_NS (60 * NS_PER_S)
#define INCIDENT_GAP_NS (1800 * NS_PER_S)

enum {
    CPUS = 64,
    VM_DIVISOR = 5,
    VCPUS = 4,
    FRAMES = 4096,
    CALLERS = 2048, // stacks that new ones grow from
    STACK_DEPTH = 24,
    NEW_STACKS = 600, // in each reading
    BLAME_ROWS = 4000,
    PLACEMENT_ROWS = 6400,
    WAIT_BUCKETS = 24,
    EXIT_REASONS = 8,
    EXIT_BUCKETS = 8,
};

typedef struct {
    Writer *writer;
    GRand *random;
    int tenants;
    int64_t epoch;
    RowId first_frame, first_caller, first_process;
} Host;

static int64_t draw(const Host *host, int64_t below)
{
    return (int64_t)(g_rand_double(host->random) * (double)below);
}

static RowId any_tenant(const Host *host)
{
    return 1 + draw(host, host->tenants);
}

static bool is_vm(RowId tenant)
{
    return tenant % VM_DIVISOR == 0;
}

static void add_tenants(const Host *host)
{
    for (RowId id = 1; id <= host->tenants; id++) {
        g_autofree char *name = g_strdup_printf("tenant-%d", (int)id);
        g_autofree char *uuid = g_compute_checksum_for_string(G_CHECKSUM_SHA256, name, -1);
        g_autofree char *cgroup = g_strdup_printf("/system.slice/docker-%s.scope", uuid);
        writer_put(host->writer, "tenant", field_id("id", id), field_text("name", name),
                   field_text("key", name), field_text("kind", is_vm(id) ? "vm" : "container"),
                   field_text("runtime_id", uuid), field_text("cgroup", cgroup));
        for (int index = 0; is_vm(id) && index < VCPUS; index++)
            writer_put(host->writer, "vcpu", field_id("id", id * VCPUS + index),
                       field_id("tenant", id), field_figure("vcpu", index));
    }
}

static RowId add_stack(const Host *host, RowId caller)
{
    RowId id = writer_new_id(host->writer);
    writer_put(host->writer, "stack", field_id("id", id), field_id("caller", caller),
               field_id("frame", host->first_frame + draw(host, FRAMES)));
    return id;
}

static void begin_epoch(Host *host)
{
    Writer *writer = host->writer;
    host->epoch = writer_epoch(writer);
    host->first_frame = writer_new_id(writer) + 1;
    for (int i = 0; i < FRAMES; i++) {
        g_autofree char *name = g_strdup_printf("some_library::a_class::method_%d", i);
        writer_put(writer, "frame", field_id("id", writer_new_id(writer)),
                   field_text("space", "host-user"), field_text("function", name),
                   field_bits("address", draw(host, 1L << 47)),
                   field_figure("file_offset", draw(host, 1 << 24)));
    }
    host->first_process = host->first_frame + FRAMES;
    for (RowId tenant = 1; tenant <= host->tenants; tenant++)
        writer_put(writer, "process", field_id("id", writer_new_id(writer)),
                   field_id("tenant", tenant), field_text("name", "worker"));
    host->first_caller = host->first_process + host->tenants;
    for (RowId i = 0, caller = 0; i < CALLERS; i++)
        caller = add_stack(host, i % STACK_DEPTH ? caller : 0);
}

static void add_vm(const Host *host, RowId id)
{
    Writer *writer = host->writer;
    for (int index = 0; index < VCPUS; index++) {
        Figure part_ns = draw(host, READING_NS / 8);
        writer_add(writer,
                   &(BudgetRow){ id * VCPUS + index, READING_NS, 4 * part_ns, part_ns, 0,
                                 READING_NS - 5 * part_ns, 0, part_ns, part_ns, part_ns, part_ns });
    }
    for (int i = 0; i < EXIT_REASONS; i++) {
        NameId reason = writer_name(writer, (char[]){ (char)('a' + i), 0 });
        writer_add(writer, &(ExitRow){ id, reason, draw(host, 100000), draw(host, NS_PER_S),
                                       draw(host, NS_PER_S), draw(host, NS_PER_S) });
        for (int bucket = 0; bucket < EXIT_BUCKETS; bucket++)
            writer_add(writer, &(ExitBucketRow){ id, reason, 512 << bucket, 1024 << bucket,
                                                 draw(host, 10000) });
    }
}

// Each tenant runs for a hundredth of the time, by which its totals can be checked.
static void add_reading(const Host *host)
{
    Writer *writer = host->writer;
    NameId task = writer_name(writer, "task"), user = writer_name(writer, "host-user");
    NameId neighbour = writer_name(writer, "neighbour");
    for (RowId id = 1; id <= host->tenants; id++) {
        writer_add(writer, &(UsageRow){ id, task, READING_NS / 100, draw(host, READING_NS / 1000),
                                        0, draw(host, 100000), draw(host, 1000) });
        writer_add(writer, &(WaitRow){ id, task, draw(host, 100000), 0, draw(host, 1 << 24) });
        writer_add(writer, &(FootprintRow){ id, 1, draw(host, 1L << 34), .span_ns = READING_NS });
        for (int bucket = 0; bucket < WAIT_BUCKETS; bucket++)
            writer_add(writer, &(WaitBucketRow){ id, task, 4096L * (bucket + 1),
                                                 4096L * (bucket + 2), draw(host, 10000) });
        if (is_vm(id))
            add_vm(host, id);
    }
    for (int i = 0; i < BLAME_ROWS; i++)
        writer_add(writer, &(BlameRow){ any_tenant(host), task, neighbour, any_tenant(host),
                                        draw(host, 1 << 20) });
    for (int i = 0; i < PLACEMENT_ROWS; i++)
        writer_add(writer, &(PlacementRow){ any_tenant(host), draw(host, CPUS), draw(host, 1 << 26),
                                            draw(host, 1 << 22) });
    for (int i = 0; i < NEW_STACKS; i++) {
        RowId tenant = any_tenant(host), process = host->first_process + tenant - 1;
        RowId stack = add_stack(host, host->first_caller + draw(host, CALLERS));
        writer_add(writer, &(SampleRow){ tenant, process, 0, user, 0, stack, 1 + draw(host, 20) });
        writer_add(writer,
                   &(VictimSampleRow){ any_tenant(host), tenant, process, user, 0, stack, 1 });
    }
}

int main(int argc, char **argv)
{
    g_assert_cmpint(argc, ==, 5);
    FakeServe *serve = fake_serve_new(argv[1], g_ascii_strtoll(argv[2], NULL, 10) << 20);
    serve->only_archives = true;
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    Host host = { serve->writer, random, (int)g_ascii_strtoll(argv[3], NULL, 10), .epoch = -1 };
    writer_set_meta(host.writer, field_figure("started_ns", 1740787200 * NS_PER_S));
    writer_set_meta(host.writer, field_figure("sample_hz", 99));
    writer_set_meta(host.writer, field_figure("stalls", 1));
    add_tenants(&host);

    int64_t length_ns = g_ascii_strtoll(argv[4], NULL, 10) * NS_PER_S;
    for (int64_t end_ns = READING_NS; end_ns <= length_ns; end_ns += READING_NS) {
        if (host.epoch != writer_epoch(host.writer))
            begin_epoch(&host);
        add_reading(&host);
        if (end_ns % INCIDENT_GAP_NS == 0)
            writer_put(host.writer, "incident", field_id("id", writer_new_id(host.writer)),
                       field_figure("start_ns", end_ns - 20 * NS_PER_S),
                       field_figure("end_ns", end_ns - 18 * NS_PER_S),
                       field_text("severity", "critical"), field_text("code", "noisy-neighbour"),
                       field_id("tenant", any_tenant(&host)),
                       field_id("culprit", any_tenant(&host)),
                       field_figure("impact_ppm", 500000 + draw(&host, 500000)));
        g_assert_true(writer_commit(host.writer, end_ns, true, NULL));
        fake_serve_advance(serve, end_ns);
    }
    fake_serve_stop(serve);
    return EXIT_SUCCESS;
}
