// The rows of each series: what a recording measures over time.
//
// A row is keys, then sums. Rows with equal keys add up, within an interval and over any window.
// In SQL each series is a table of the same columns (see recording.h). docs/format.md has the
// rules for changing one.
#pragma once

#include <stdint.h>

typedef int64_t RowId;  // the id of a row in a table of schema.sql, from 1; 0 is none
typedef int64_t NameId; // from writer_name(), and text in SQL; 0 is none
typedef int64_t Figure; // never negative, or UNKNOWN

#define UNKNOWN ((Figure)-1) // null in SQL

#define NS_PER_S INT64_C(1000000000)

// What the threads of one role in a tenant had from the scheduler.
typedef struct {
    RowId tenant;
    NameId role; // vcpu, emulator, io, vhost or task
    Figure cpu_ns;
    Figure wait_ns; // includes quota_ns
    Figure quota_ns;
    Figure switches;
    Figure migrations;
} UsageRow;

// A vCPU's budget: wall = run + wait + halted + blocked, and run = guest + exit + vmm + poll.
typedef struct {
    RowId vcpu;
    Figure wall_ns;
    Figure run_ns;
    Figure wait_ns;
    Figure quota_ns;
    Figure halted_ns;
    Figure blocked_ns;
    Figure guest_ns;
    Figure exit_ns;
    Figure vmm_ns;
    Figure poll_ns;
} BudgetRow;

// How a host CPU spent its time.
typedef struct {
    Figure cpu;
    Figure wall_ns;
    Figure idle_ns;
    Figure steal_ns; // where the host is itself a guest
} CpuTimeRow;

// Who kept a tenant waiting. Quota is not here but in UsageRow, and whatever part of a wait no row
// explains is unattributed.
typedef struct {
    RowId victim;
    NameId role;
    NameId cause;  // neighbour, self, host, wakeup or forced-idle
    RowId culprit; // none for the last two, and in the row that sums a cause's small culprits
    Figure wait_ns;
} BlameRow;

// Which limit a part of UsageRow's quota_ns was spent under, and who used that limit up.
typedef struct {
    RowId tenant;
    NameId role;
    NameId cause;  // quota, or shared-quota where others use the limit too
    RowId culprit; // none for quota, and in the row that sums the small users
    NameId policy; // realtime or deadline; none for a limit of the fair scheduler
    // The limit's cgroup is this many bytes of the tenant's. 0: it is inside the tenant, or, with a
    // policy, in no cgroup. Paths come and go, so they cannot be names.
    Figure cgroup_bytes;
    Figure quota_us; // 0 if it is not known
    Figure period_us;
    Figure ceiling_us; // of each period: what the limits above it allow, or 0 if there are none
    Figure wait_ns;
} ThrottleRow;

// Where a tenant ran and waited.
typedef struct {
    RowId tenant;
    Figure cpu;
    Figure run_ns;
    Figure wait_ns;
} PlacementRow;

// The time from exit to entry, split by what the vCPU's thread did meanwhile.
typedef struct {
    RowId tenant;
    NameId reason;
    Figure count;
    Figure handling_ns;
    Figure wait_ns;
    Figure sleep_ns;
} ExitRow;

// One bucket of the histogram of handling times: from low_ns up to high_ns.
typedef struct {
    RowId tenant;
    NameId reason;
    Figure low_ns;
    Figure high_ns;
    Figure count;
} ExitBucketRow;

typedef struct {
    RowId tenant;
    RowId process;
    RowId vcpu;
    NameId space;  // of the sampled instruction: guest-user, guest-kernel, host-user, host-kernel
    NameId reason; // of the exit being handled
    RowId stack;
    Figure count;
} SampleRow;

// The samples that were taken on a CPU while the victim waited for it.
typedef struct {
    RowId victim;
    RowId tenant;
    RowId process;
    NameId space;
    NameId reason;
    RowId stack;
    Figure count;
} VictimSampleRow;

// A guest's own account of a span between its readings, with the host's of the same span.
typedef struct {
    RowId tenant;
    Figure readings;
    Figure span_ns;
    Figure steal_ns;
    Figure busy_ns;
    Figure host_wait_ns;
    Figure load1_milli; // these two are summed over the readings
    Figure runnable;
    Figure cpu_pressure_ns;
    Figure memory_pressure_ns;
    Figure io_pressure_ns;
} GuestRow;

// What an event counted while a tenant ran. Where events took turns on the PMU, it counted for only
// running_ns of enabled_ns, and `count` is not yet scaled.
typedef struct {
    RowId tenant;
    NameId event;
    Figure count;
    Figure enabled_ns;
    Figure running_ns;
} CounterRow;

// A tenant's completed requests to one of the host's block devices. Times are summed over them.
typedef struct {
    RowId tenant;
    NameId device;
    Figure reads;
    Figure writes;
    Figure read_bytes;
    Figure write_bytes;
    Figure queue_ns;  // from submission until the driver takes it
    Figure device_ns; // from then until it completes
} DiskRow;

// One bucket of the histogram of queue plus device time.
typedef struct {
    RowId tenant;
    NameId device;
    Figure low_ns;
    Figure high_ns;
    Figure count;
} DiskBucketRow;

// The length of the intervals in which a tenant ran at one of its cgroup's I/O limits.
typedef struct {
    RowId tenant;
    NameId device;
    NameId setting; // as in io.max: "riops=100"
    Figure held_ns;
} DiskLimitRow;

// The traffic of one of the host's interfaces, in the directions of the tenant at its other end.
typedef struct {
    RowId tenant;
    NameId interface;
    Figure rx_bytes;
    Figure tx_bytes;
    Figure rx_packets;
    Figure tx_packets;
    Figure rx_dropped;
    Figure tx_dropped;
} NetRow;

typedef struct {
    RowId tenant;
    NameId interface;
    NameId reason;
    Figure count;
} NetDropRow;

// The part of a tenant's run time on a CPU that went to interrupts.
typedef struct {
    RowId tenant;
    Figure cpu;
    Figure hard_ns;
    Figure soft_ns;
} InterruptRow;

// Losses and our own cost. A name that ends in _ns or _bytes has that unit.
typedef struct {
    NameId what;
    Figure count;
} QualityRow;
