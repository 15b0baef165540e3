#include "host/recording/series.h"

#define ID(row, field)                                                                             \
    {                                                                                              \
#field, COLUMN_ID, offsetof(row, field)                                                    \
    }
#define NAME(row, field)                                                                           \
    {                                                                                              \
#field, COLUMN_NAME, offsetof(row, field)                                                  \
    }
#define NUMBER(row, field)                                                                         \
    {                                                                                              \
#field, COLUMN_NUMBER, offsetof(row, field)                                                \
    }
#define SUM(row, field)                                                                            \
    {                                                                                              \
#field, COLUMN_SUM, offsetof(row, field)                                                   \
    }

// The order of columns is stored in recordings: add sums at the end, and leave the keys alone.
// clang-format off
static const Series all_series[SERIES_COUNT] = {
    [SERIES_USAGE] = { "usage", .columns = {
        ID(UsageRow, tenant), NAME(UsageRow, role),
        SUM(UsageRow, cpu_ns), SUM(UsageRow, wait_ns), SUM(UsageRow, quota_ns),
        SUM(UsageRow, switches), SUM(UsageRow, migrations) } },

    [SERIES_BUDGET] = { "budget", .columns = {
        ID(BudgetRow, vcpu),
        SUM(BudgetRow, wall_ns), SUM(BudgetRow, run_ns), SUM(BudgetRow, wait_ns),
        SUM(BudgetRow, quota_ns), SUM(BudgetRow, halted_ns), SUM(BudgetRow, blocked_ns),
        SUM(BudgetRow, guest_ns), SUM(BudgetRow, exit_ns), SUM(BudgetRow, vmm_ns),
        SUM(BudgetRow, poll_ns) } },

    [SERIES_CPU_TIME] = { "cpu_time", .columns = {
        NUMBER(CpuTimeRow, cpu),
        SUM(CpuTimeRow, wall_ns), SUM(CpuTimeRow, idle_ns), SUM(CpuTimeRow, steal_ns) } },

    [SERIES_BLAME] = { "blame", .is_detail = true, .columns = {
        ID(BlameRow, victim), NAME(BlameRow, role), NAME(BlameRow, cause), ID(BlameRow, culprit),
        SUM(BlameRow, wait_ns) } },

    [SERIES_PLACEMENT] = { "placement", .is_detail = true, .columns = {
        ID(PlacementRow, tenant), NUMBER(PlacementRow, cpu),
        SUM(PlacementRow, run_ns), SUM(PlacementRow, wait_ns) } },

    [SERIES_EXIT] = { "exit", .is_detail = true, .columns = {
        ID(ExitRow, tenant), NAME(ExitRow, reason),
        SUM(ExitRow, count), SUM(ExitRow, handling_ns), SUM(ExitRow, wait_ns),
        SUM(ExitRow, sleep_ns) } },

    [SERIES_EXIT_BUCKET] = { "exit_bucket", .is_detail = true, .columns = {
        ID(ExitBucketRow, tenant), NAME(ExitBucketRow, reason), NUMBER(ExitBucketRow, low_ns),
        NUMBER(ExitBucketRow, high_ns),
        SUM(ExitBucketRow, count) } },

    [SERIES_SAMPLE] = { "sample", .columns = {
        ID(SampleRow, tenant), ID(SampleRow, process), ID(SampleRow, vcpu), NAME(SampleRow, space),
        NAME(SampleRow, reason), ID(SampleRow, stack),
        SUM(SampleRow, count) } },

    [SERIES_VICTIM_SAMPLE] = { "victim_sample", .columns = {
        ID(VictimSampleRow, victim), ID(VictimSampleRow, tenant), ID(VictimSampleRow, process),
        NAME(VictimSampleRow, space), NAME(VictimSampleRow, reason), ID(VictimSampleRow, stack),
        SUM(VictimSampleRow, count) } },

    [SERIES_QUALITY] = { "quality_count", .columns = {
        NAME(QualityRow, what),
        SUM(QualityRow, count) } },

    [SERIES_GUEST] = { "guest", .columns = {
        ID(GuestRow, tenant),
        SUM(GuestRow, readings), SUM(GuestRow, span_ns), SUM(GuestRow, steal_ns),
        SUM(GuestRow, busy_ns), SUM(GuestRow, host_wait_ns), SUM(GuestRow, load1_milli),
        SUM(GuestRow, runnable), SUM(GuestRow, cpu_pressure_ns), SUM(GuestRow, memory_pressure_ns),
        SUM(GuestRow, io_pressure_ns) } },

    [SERIES_COUNTER] = { "counter", .columns = {
        ID(CounterRow, tenant), NAME(CounterRow, event),
        SUM(CounterRow, count), SUM(CounterRow, enabled_ns), SUM(CounterRow, running_ns) } },

    [SERIES_DISK] = { "disk", .columns = {
        ID(DiskRow, tenant), NAME(DiskRow, device),
        SUM(DiskRow, reads), SUM(DiskRow, writes), SUM(DiskRow, read_bytes),
        SUM(DiskRow, write_bytes), SUM(DiskRow, queue_ns), SUM(DiskRow, device_ns) } },

    [SERIES_DISK_BUCKET] = { "disk_bucket", .is_detail = true, .columns = {
        ID(DiskBucketRow, tenant), NAME(DiskBucketRow, device), NUMBER(DiskBucketRow, low_ns),
        NUMBER(DiskBucketRow, high_ns),
        SUM(DiskBucketRow, count) } },

    [SERIES_DISK_LIMIT] = { "disk_limit", .columns = {
        ID(DiskLimitRow, tenant), NAME(DiskLimitRow, device), NAME(DiskLimitRow, setting),
        SUM(DiskLimitRow, held_ns) } },

    [SERIES_NET] = { "net", .columns = {
        ID(NetRow, tenant), NAME(NetRow, interface),
        SUM(NetRow, rx_bytes), SUM(NetRow, tx_bytes), SUM(NetRow, rx_packets),
        SUM(NetRow, tx_packets), SUM(NetRow, rx_dropped), SUM(NetRow, tx_dropped) } },

    [SERIES_NET_DROP] = { "net_drop", .columns = {
        ID(NetDropRow, tenant), NAME(NetDropRow, interface), NAME(NetDropRow, reason),
        SUM(NetDropRow, count) } },

    [SERIES_INTERRUPT] = { "interrupt", .is_detail = true, .columns = {
        ID(InterruptRow, tenant), NUMBER(InterruptRow, cpu),
        SUM(InterruptRow, hard_ns), SUM(InterruptRow, soft_ns) } },

    [SERIES_THROTTLE] = { "throttle", .columns = {
        ID(ThrottleRow, tenant), NAME(ThrottleRow, role), NAME(ThrottleRow, cause),
        ID(ThrottleRow, culprit), NAME(ThrottleRow, policy), NUMBER(ThrottleRow, cgroup_bytes),
        NUMBER(ThrottleRow, quota_us), NUMBER(ThrottleRow, period_us),
        NUMBER(ThrottleRow, ceiling_us),
        SUM(ThrottleRow, wait_ns) } },
};
// clang-format on

const Series *series_get(SeriesId id)
{
    return &all_series[id];
}

unsigned series_width(const Series *series)
{
    unsigned width = 0;
    while (width < SERIES_MAX_COLUMNS && series->columns[width].name)
        width++;
    return width;
}

unsigned series_key_count(const Series *series)
{
    unsigned count = 0;
    while (series->columns[count].kind != COLUMN_SUM)
        count++;
    return count;
}
