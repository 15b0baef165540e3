#include "host/analysis/views.h"

#include "host/analysis/findings.h"
#include "host/analysis/functions.h"
#include "host/analysis/nearest.h"

extern const char view_tenants_sql[];
extern const char view_vcpus_sql[];
extern const char view_steal_sql[];
extern const char view_exits_sql[];
extern const char view_processes_sql[];
extern const char view_cpus_sql[];
extern const char view_timeline_sql[];
extern const char view_guests_sql[];
extern const char view_disks_sql[];
extern const char view_nets_sql[];
extern const char view_interrupts_sql[];
extern const char view_counters_sql[];
extern const char view_quality_sql[];

static const char NO_SAMPLES[] =
    "no sample passes the filters; --victim and --exit need samples taken with BPF";

// clang-format off
static const View views[] = {
    {
        "tenants", "CPU, wait and quota of each tenant", view_tenants_sql,
        .layout = LAYOUT(
            { "tenant", "TENANT" },
            { "kind", "KIND" },
            { "cpu_ns", "CPU", SHOW_LOAD },
            { "wait_ns", "WAIT", SHOW_LOAD },
            { "quota_ns", "QUOTA", SHOW_LOAD },
            { "switches", "SWITCH/S", SHOW_RATE, .is_minor = true },
            { "migrations", "MIGR/S", SHOW_RATE, .is_minor = true },
            { "samples", "SAMPLES", .is_minor = true },
            { "runtime", "RUNTIME", .is_minor = true }),
    },
    {
        "vcpus", "where each vCPU's time went", view_vcpus_sql,
        .when_empty = "no vCPU was seen",
        .layout = LAYOUT(
            { "tenant", "TENANT" },
            { "vcpu", "VCPU" },
            { "run_ns", "RUN", SHOW_SHARE, "wall_ns" },
            { "wait_ns", "WAIT", SHOW_SHARE, "wall_ns" },
            { "halted_ns", "HALTED", SHOW_SHARE, "wall_ns" },
            { "blocked_ns", "BLOCKED", SHOW_SHARE, "wall_ns" },
            { "guest_ns", "GUEST", SHOW_SHARE, "wall_ns", .is_minor = true },
            { "exit_ns", "EXIT", SHOW_SHARE, "wall_ns", .is_minor = true },
            { "vmm_ns", "VMM", SHOW_SHARE, "wall_ns", .is_minor = true },
            { "poll_ns", "POLL", SHOW_SHARE, "wall_ns", .is_minor = true },
            { "host_tid", "HOST_TID", .is_minor = true }),
    },
    {
        "steal", "who or what kept each tenant waiting", view_steal_sql,
        .when_empty = "nobody waited, or waits were not measured",
        .layout = LAYOUT(
            { "victim", "VICTIM" },
            { "role", "ROLE" },
            { "cause", "CAUSE" },
            { "culprit", "CULPRIT" },
            { "wait_ns", "WAIT", SHOW_LOAD },
            { "wait_ns", "TIME", .is_minor = true }),
    },
    {
        "exits", "VM exits by reason, and what they cost", view_exits_sql,
        .obeys_exit = true,
        .when_empty = "no VM exit was traced",
        .layout = LAYOUT(
            { "tenant", "TENANT" },
            { "reason", "REASON" },
            { "count", "EXITS/S", SHOW_RATE },
            { "handling_ns", "HANDLING", SHOW_LOAD },
            { "handling_p50_ns", "P50" },
            { "handling_p99_ns", "P99" },
            { "wait_ns", "WAIT", SHOW_LOAD, .is_minor = true },
            { "sleep_ns", "SLEEP", SHOW_LOAD, .is_minor = true },
            { "count", "COUNT", .is_minor = true }),
    },
    {
        "processes", "samples by process", view_processes_sql,
        .obeys_exit = true,
        .when_empty = NO_SAMPLES,
        .layout = LAYOUT(
            { "samples_fraction", "SHARE" },
            { "samples", "SAMPLES" },
            { "tenant", "TENANT" },
            { "process", "PROCESS" },
            { "host_pid", "HOST_PID" },
            { "pid", "PID" },
            { "user", "USER" }),
    },
    {
        "functions", "samples by function, in guests and on the host",
        .compute = functions_compute,
        .has_long_tail = true,
        .obeys_exit = true,
        .when_empty = NO_SAMPLES,
        .layout = LAYOUT(
            { "self_fraction", "SELF" },
            { "inclusive_fraction", "TOTAL" },
            { "tenant", "TENANT" },
            { "space", "SPACE" },
            { "function", "FUNCTION" },
            { "inferred", "INFERRED", .is_minor = true },
            { "module", "MODULE", .is_minor = true },
            { "self_samples", "SAMPLES", .is_minor = true }),
    },
    {
        "cpus", "where each tenant ran and waited", view_cpus_sql,
        .when_empty = "time was not measured by CPU",
        .layout = LAYOUT(
            { "cpu", "CPU" },
            { "tenant", "TENANT" },
            { "run_ns", "RUN", SHOW_LOAD },
            { "wait_ns", "WAIT", SHOW_LOAD },
            { "cpu_steal_ns", "CPU_STEAL", SHOW_LOAD, .is_minor = true }),
    },
    {
        "timeline", "CPU, wait and quota in each interval", view_timeline_sql,
        .layout = LAYOUT(
            { "start_ns", "FROM", SHOW_OFFSET },
            { "end_ns", "TO", SHOW_OFFSET },
            { "tenant", "TENANT" },
            { "cpu_ns", "CPU" },
            { "wait_ns", "WAIT" },
            { "quota_ns", "QUOTA" }),
    },
    {
        "findings", "what is wrong, the evidence, and what to do",
        .compute = findings_compute,
    },
    {
        "guests", "each guest's own steal and load, beside the host's wait", view_guests_sql,
        .when_empty = "no guest was heard: that takes --guest-ssh, --guest-root or virtprof-guest",
        .layout = LAYOUT(
            { "tenant", "TENANT" },
            { "guest_steal_ns", "STEAL", SHOW_SHARE, "span_ns" },
            { "host_wait_ns", "HOST_WAIT", SHOW_SHARE, "span_ns" },
            { "guest_busy_ns", "BUSY", SHOW_SHARE, "span_ns", .is_minor = true },
            { "load1", "LOAD" },
            { "runnable", "RUNNABLE" },
            { "cpu_pressure_ns", "PSI_CPU", SHOW_SHARE, "span_ns", .is_minor = true },
            { "memory_pressure_ns", "PSI_MEM", SHOW_SHARE, "span_ns", .is_minor = true },
            { "io_pressure_ns", "PSI_IO", SHOW_SHARE, "span_ns", .is_minor = true },
            { "span_ns", "SPAN", .is_minor = true }),
    },
    {
        "disks", "block requests by tenant and device", view_disks_sql,
        .when_empty = "no block request completed, or disks were not measured",
        .layout = LAYOUT(
            { "tenant", "TENANT" },
            { "device", "DEVICE" },
            { "requests", "IOPS", SHOW_RATE },
            { "read_bytes", "READ/S", SHOW_RATE },
            { "write_bytes", "WRITE/S", SHOW_RATE },
            { "queue_ns", "QUEUED", SHOW_MEAN, "requests" },
            { "device_ns", "SERVED", SHOW_MEAN, "requests" },
            { "latency_p50_ns", "P50", .is_minor = true },
            { "latency_p99_ns", "P99", .is_minor = true }),
    },
    {
        "nets", "traffic and drops, in each tenant's own directions", view_nets_sql,
        .when_empty = "no tenant's interface had traffic, or networks were not measured",
        .layout = LAYOUT(
            { "tenant", "TENANT" },
            { "interface", "INTERFACE" },
            { "rx_bytes", "RX/S", SHOW_RATE },
            { "tx_bytes", "TX/S", SHOW_RATE },
            { "rx_packets", "RX_PKT/S", SHOW_RATE, .is_minor = true },
            { "tx_packets", "TX_PKT/S", SHOW_RATE, .is_minor = true },
            { "rx_dropped", "RX_DROP" },
            { "tx_dropped", "TX_DROP" },
            { "drop_reason", "REASON" }),
    },
    {
        "interrupts", "interrupt time inside each tenant's run time", view_interrupts_sql,
        .when_empty = "interrupts were not measured",
        .layout = LAYOUT(
            { "tenant", "TENANT" },
            { "cpu", "CPU" },
            { "hard_ns", "HARD", SHOW_LOAD },
            { "soft_ns", "SOFT", SHOW_LOAD }),
    },
    {
        "counters", "the events of -e, by tenant", view_counters_sql,
        .when_empty = "no event was counted: that takes -e EVENT",
        .layout = LAYOUT(
            { "event", "EVENT" },
            { "tenant", "TENANT" },
            { "count", "COUNT" },
            { "count", "PER_SECOND", SHOW_RATE },
            { "instructions_per_cycle", "IPC" },
            { "running_fraction", "COUNTED" }),
    },
    {
        "quality", "what was lost, and our own cost", view_quality_sql,
        .layout = LAYOUT(
            { "what", "WHAT" },
            { "count", "COUNT", .of = "what" }),
    },
    { NULL },
};
// clang-format on

const View *views_all(void)
{
    return views;
}

const View *view_find(const char *name, GError **error)
{
    const char *names[G_N_ELEMENTS(views)];
    for (size_t i = 0; i < G_N_ELEMENTS(views); i++) {
        if (g_strcmp0(views[i].name, name) == 0)
            return &views[i];
        names[i] = views[i].name;
    }
    g_autofree char *hint = nearest_hint(name, names, "views");
    g_set_error(error, ANALYSIS_ERROR, 0, "%s: no such view" HINT "%s", name, hint);
    return NULL;
}

typedef Table *ReadFunc(Analysis *analysis, const char *view, sqlite3_stmt *query, GError **error);

static Table *select_view(Analysis *analysis, const View *view, ReadFunc *read, GError **error)
{
    sqlite3_stmt *query = recording_query(analysis_recording(analysis), view->sql, NULL, 0, error);
    return query ? read(analysis, view->name, query, error) : NULL;
}

static Table *make_table(Analysis *analysis, const View *view, ReadFunc *read, GError **error)
{
    Table *table =
        view->compute ? view->compute(analysis, error) : select_view(analysis, view, read, error);
    if (!table)
        return NULL;
    table_set_layout(table, view->layout);
    if (analysis_filter(analysis)->reason && !view->obeys_exit)
        table_warn(table, "--exit does not narrow %s; it narrows exits, processes and functions",
                   view->name);
    return table;
}

Table *view_table(Analysis *analysis, const char *name, GError **error)
{
    const View *view = view_find(name, error);
    return view ? make_table(analysis, view, analysis_rows, error) : NULL;
}

Table *view_columns(Analysis *analysis, const char *name, const char *const *columns,
                    const char *lead, GError **error)
{
    const View *view = view_find(name, error);
    if (!view)
        return NULL;
    g_autofree char *list = g_strjoinv(", ", (char **)columns);
    g_autofree char *sql =
        g_strdup_printf("SELECT %s FROM (%s) ORDER BY %s DESC", list, view->sql, lead);
    return select_view(analysis, &(View){ view->name, .sql = sql }, analysis_rows, error);
}

Table *view_table_through(Analysis *analysis, const char *name, const Filter *filter,
                          GError **error)
{
    Filter own = *analysis_filter(analysis);
    g_autoptr(Table) table =
        analysis_refilter(analysis, filter, error) ? view_table(analysis, name, error) : NULL;
    return analysis_refilter(analysis, &own, table ? error : NULL) ? g_steal_pointer(&table) : NULL;
}

bool views_define(Analysis *analysis, GError **error)
{
    for (const View *view = views; view->name; view++) {
        if (!view->sql)
            continue;
        g_autofree char *create =
            g_strdup_printf("CREATE TEMP VIEW IF NOT EXISTS %s AS %s", view->name, view->sql);
        if (!recording_run(analysis_recording(analysis), create, error))
            return false;
    }
    return true;
}

Table *view_pages(Analysis *analysis, const View *view, GError **error)
{
    return make_table(analysis, view, analysis_pages, error);
}
