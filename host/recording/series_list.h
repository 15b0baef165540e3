// Every series: what a recording measures over time. This is the only place that declares one.
//
//     SERIES(number, enum name, struct, SQL table, how often it is stored, columns)
//
// A row is keys (ID, NAME and NUMBER), then sums. Rows with equal keys add up, within an interval
// and over any window. The numbers and the order of columns are stored in recordings, so add a
// series at the end, and a sum at the end of its series. docs/format.md has the rules.
//
// rows.h and series.c include this file, each time with another meaning for the macros.
// clang-format off

// What the threads of one role in a tenant had from the scheduler.
SERIES(0, SERIES_USAGE, UsageRow, "usage", EACH_INTERVAL,
    ID(tenant)
    NAME(role)   // vcpu, emulator, io, vhost or task
    SUM(cpu_ns)
    SUM(wait_ns) // includes quota_ns
    SUM(quota_ns)
    SUM(switches)
    SUM(migrations))

// A vCPU's budget: wall = run + wait + halted + blocked, and run = guest + exit + vmm + poll.
SERIES(1, SERIES_BUDGET, BudgetRow, "budget", EACH_INTERVAL,
    ID(vcpu)
    SUM(wall_ns)
    SUM(run_ns)
    SUM(wait_ns)
    SUM(quota_ns)
    SUM(halted_ns)
    SUM(blocked_ns)
    SUM(guest_ns)
    SUM(exit_ns)
    SUM(vmm_ns)
    SUM(poll_ns))

// How a host CPU spent its time.
SERIES(2, SERIES_CPU_TIME, CpuTimeRow, "cpu_time", EACH_INTERVAL,
    NUMBER(cpu)
    SUM(wall_ns)
    SUM(idle_ns)
    SUM(steal_ns)) // where the host is itself a guest

// Who kept a tenant waiting. Quota is not here but in UsageRow, and whatever part of a wait no row
// explains is unattributed.
SERIES(3, SERIES_BLAME, BlameRow, "blame", EACH_DETAIL_PERIOD,
    ID(victim)
    NAME(role)
    NAME(cause) // neighbour, self, host, wakeup or forced-idle
    ID(culprit) // none for the last two, and in the row that sums a cause's small culprits
    SUM(wait_ns))

// Where a tenant ran and waited.
SERIES(4, SERIES_PLACEMENT, PlacementRow, "placement", EACH_DETAIL_PERIOD,
    ID(tenant)
    NUMBER(cpu)
    SUM(run_ns)
    SUM(wait_ns))

// The time from exit to entry, split by what the vCPU's thread did meanwhile.
SERIES(5, SERIES_EXIT, ExitRow, "exit", EACH_DETAIL_PERIOD,
    ID(tenant)
    NAME(reason)
    SUM(count)
    SUM(handling_ns)
    SUM(wait_ns)
    SUM(sleep_ns))

// One bucket of the histogram of handling times: from low_ns up to high_ns.
SERIES(6, SERIES_EXIT_BUCKET, ExitBucketRow, "exit_bucket", EACH_DETAIL_PERIOD,
    ID(tenant)
    NAME(reason)
    NUMBER(low_ns)
    NUMBER(high_ns)
    SUM(count))

// The samples of one stack.
SERIES(7, SERIES_SAMPLE, SampleRow, "sample", EACH_INTERVAL,
    ID(tenant)
    ID(process)
    ID(vcpu)
    NAME(space)  // of the sampled instruction: guest-user, guest-kernel, host-user, host-kernel
    NAME(reason) // of the exit being handled
    ID(stack)
    SUM(count))

// The samples that were taken on a CPU while the victim waited for it.
SERIES(8, SERIES_VICTIM_SAMPLE, VictimSampleRow, "victim_sample", EACH_INTERVAL,
    ID(victim)
    ID(tenant)
    ID(process)
    NAME(space)
    NAME(reason)
    ID(stack)
    SUM(count))

// Losses and our own cost. A name that ends in _ns or _bytes has that unit.
SERIES(9, SERIES_QUALITY, QualityRow, "quality_count", EACH_INTERVAL,
    NAME(what)
    SUM(count))

// A guest's own account of a span between its readings, with the host's of the same span.
SERIES(10, SERIES_GUEST, GuestRow, "guest", EACH_INTERVAL,
    ID(tenant)
    SUM(readings)
    SUM(span_ns)
    SUM(steal_ns)
    SUM(busy_ns)
    SUM(host_wait_ns)
    SUM(load1_milli) // these two are summed over the readings
    SUM(runnable)
    SUM(cpu_pressure_ns)
    SUM(memory_pressure_ns)
    SUM(io_pressure_ns))

// What an event counted while a tenant ran. Where events took turns on the PMU, it counted for only
// running_ns of enabled_ns, and `count` is not yet scaled.
SERIES(11, SERIES_COUNTER, CounterRow, "counter", EACH_INTERVAL,
    ID(tenant)
    NAME(event)
    SUM(count)
    SUM(enabled_ns)
    SUM(running_ns))

// A tenant's completed requests to one of the host's block devices. Times are summed over them.
SERIES(12, SERIES_DISK, DiskRow, "disk", EACH_INTERVAL,
    ID(tenant)
    NAME(device)
    SUM(reads)
    SUM(writes)
    SUM(read_bytes)
    SUM(write_bytes)
    SUM(queue_ns)   // from submission until the driver takes it
    SUM(device_ns)) // from then until it completes

// One bucket of the histogram of queue plus device time.
SERIES(13, SERIES_DISK_BUCKET, DiskBucketRow, "disk_bucket", EACH_DETAIL_PERIOD,
    ID(tenant)
    NAME(device)
    NUMBER(low_ns)
    NUMBER(high_ns)
    SUM(count))

// The length of the intervals in which a tenant ran at one of its cgroup's I/O limits.
SERIES(14, SERIES_DISK_LIMIT, DiskLimitRow, "disk_limit", EACH_INTERVAL,
    ID(tenant)
    NAME(device)
    NAME(setting) // as in io.max: "riops=100"
    SUM(held_ns))

// The traffic of one of the host's interfaces, in the directions of the tenant at its other end.
SERIES(15, SERIES_NET, NetRow, "net", EACH_INTERVAL,
    ID(tenant)
    NAME(interface)
    SUM(rx_bytes)
    SUM(tx_bytes)
    SUM(rx_packets)
    SUM(tx_packets)
    SUM(rx_dropped)
    SUM(tx_dropped))

SERIES(16, SERIES_NET_DROP, NetDropRow, "net_drop", EACH_INTERVAL,
    ID(tenant)
    NAME(interface)
    NAME(reason)
    SUM(count))

// The part of a tenant's run time on a CPU that went to interrupts.
SERIES(17, SERIES_INTERRUPT, InterruptRow, "interrupt", EACH_DETAIL_PERIOD,
    ID(tenant)
    NUMBER(cpu)
    SUM(hard_ns)
    SUM(soft_ns))

// Which limit a part of UsageRow's quota_ns was spent under, and who used that limit up.
SERIES(18, SERIES_THROTTLE, ThrottleRow, "throttle", EACH_INTERVAL,
    ID(tenant)
    NAME(role)
    NAME(cause)        // quota, or shared-quota where others use the limit too
    ID(culprit)        // none for quota, and in the row that sums the small users
    NAME(policy)       // realtime or deadline; none for a limit of the fair scheduler
    // The limit's cgroup is this many bytes of the tenant's. 0: it is inside the tenant, or, with a
    // policy, in no cgroup. Paths come and go, so they cannot be names.
    NUMBER(cgroup_bytes)
    NUMBER(quota_us)   // 0 if it is not known
    NUMBER(period_us)
    NUMBER(ceiling_us) // of each period: what the limits above it allow, or 0 if there are none
    SUM(wait_ns))

#undef SERIES
