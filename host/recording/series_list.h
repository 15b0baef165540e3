// Every series: what a recording measures over time. This is the only place that declares one.
//
//     SERIES(number, enum name, struct, SQL table, how often it is stored, columns)
//
// A row is keys (ID, NAME and NUMBER), then figures. Rows with equal keys become one, within an
// interval and over any window: a SUM adds up, and a PEAK keeps the largest. The numbers and the
// order of columns are stored in recordings, so add a series at the end, and a figure at the end of
// its series. docs/format.md has the rules, and says which names of columns have a meaning.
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
    SUM(queue_ns)     // from submission until the driver takes it
    SUM(device_ns)    // from then until it completes
    SUM(flushes)      // those that move no data; they are in none of the sums above
    SUM(flush_ns)     // from submission until they complete
    SUM(async_writes) // the writes that nobody waits for, as in background writeback
    SUM(async_ns)     // their part of queue_ns and device_ns
    SUM(span_ns))     // of the intervals in which any request completed

// One bucket of the histogram of queue plus device time.
SERIES(13, SERIES_DISK_BUCKET, DiskBucketRow, "disk_bucket", EACH_DETAIL_PERIOD,
    ID(tenant)
    NAME(device)
    NUMBER(low_ns)
    NUMBER(high_ns)
    SUM(count))

// The length of the intervals in which a tenant ran at one of its cgroup's I/O limits. Newer
// recordings have DiskThrottleRow in its place.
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

// The time that a tenant spent in a state other than running.
SERIES(19, SERIES_STATE, StateRow, "state", EACH_INTERVAL,
    ID(tenant)
    NAME(state)  // paused, migrating or ballooning
    NAME(reason) // why it is paused, or which way it moves; mapping/tenant_state.c has them all
    SUM(state_ns)
    SUM(bytes))  // by which the balloon grew or shrank

// The waits of one role in a tenant. A wait lasts until its thread runs, on whichever CPU, and
// counts in the interval in which it ends.
SERIES(20, SERIES_WAIT, WaitRow, "wait", EACH_INTERVAL,
    ID(tenant)
    NAME(role)
    SUM(waits)
    SUM(stalls)        // the waits of 20 ms or more, whether or not StallRow has them
    PEAK(wait_max_ns)) // one that is still open counts for as long as it has lasted

// One bucket of the histogram of waits. There are four to an octave.
SERIES(21, SERIES_WAIT_BUCKET, WaitBucketRow, "wait_bucket", EACH_DETAIL_PERIOD,
    ID(tenant)
    NAME(role)
    NUMBER(low_ns)
    NUMBER(high_ns)
    SUM(count))

// A wait or block of 20 ms or more, which host_tid and began_ns identify. It has a row in each
// interval that it reaches into, with what took the largest part of it there. An interval has only
// the longest stalls of each tenant.
SERIES(22, SERIES_STALL, StallRow, "stall", EACH_INTERVAL,
    ID(tenant)
    NUMBER(host_tid)
    NUMBER(began_ns)
    NAME(role)
    ID(vcpu)
    NAME(cause)       // one of BlameRow's or BlockedRow's, quota, or unattributed
    ID(culprit)
    NAME(process)     // the culprit's
    ID(stack)         // of a block; StallSampleRow has those of a wait
    SUM(part_ns)      // that this cause and culprit took
    SUM(ends)         // 1 in the interval in which it ends
    PEAK(duration_ns)) // from began_ns to its end, or else to that of the interval

// A few of the samples that were taken of a culprit while it stalled a thread.
SERIES(23, SERIES_STALL_SAMPLE, StallSampleRow, "stall_sample", EACH_INTERVAL,
    NUMBER(host_tid)
    NUMBER(began_ns)
    ID(process)
    ID(stack)
    SUM(count))

// Who kept a tenant waiting within one interval, if it waited for 5% of the interval and a tenth of
// the time that it was runnable. The 64 that lost the largest share are kept, and never the host. A
// victim's rows add up to its whole wait.
SERIES(24, SERIES_HEAVY_WAIT, HeavyWaitRow, "heavy_wait", EACH_INTERVAL,
    ID(victim)
    NAME(cause) // as in BlameRow, or quota (any limit), or unattributed
    ID(culprit) // one of its four largest; none in the row that sums the rest of a cause
    SUM(wait_ns))

// How long an I/O limit of a cgroup held a tenant's requests back.
SERIES(25, SERIES_DISK_THROTTLE, DiskThrottleRow, "disk_throttle", EACH_INTERVAL,
    ID(tenant)
    NAME(device)
    NAME(setting) // as in io.max: "riops=100"; none if the limit could not be read
    NAME(cgroup)  // the one that has the limit, in the I/O controller's hierarchy
    SUM(held_ns)  // while any request waited; if they are not timed, while it ran at the limit
    SUM(requests) // those that waited; this and the next are unknown if they are not timed
    SUM(wait_ns))

// A VM's completed requests to one of its disks, as its VMM timed them or was timed making them.
SERIES(26, SERIES_STORAGE, StorageRow, "guest_disk", EACH_INTERVAL,
    ID(tenant)
    NAME(disk)    // libvirt's target, such as vda; else the name of the VMM's file
    NAME(op)      // read, write or flush
    NAME(setting) // libvirt's nearest limit on this op: "total_iops_sec=100"
    SUM(requests)
    SUM(bytes)
    SUM(latency_ns)
    SUM(span_ns)  // in which they completed, which is longer than an interval if polls are rare
    SUM(held_ns)) // the part of span_ns in which the disk ran at that limit

// One bucket of the histogram of those requests' times. libvirt gives none.
SERIES(27, SERIES_STORAGE_BUCKET, StorageBucketRow, "storage_bucket", EACH_DETAIL_PERIOD,
    ID(tenant)
    NAME(disk)
    NAME(op)
    NUMBER(low_ns)
    NUMBER(high_ns)
    SUM(count))

// The time in which some of a VM's disks could not be measured.
SERIES(28, SERIES_STORAGE_GAP, StorageGapRow, "storage_gap", EACH_DETAIL_PERIOD,
    ID(tenant)
    NAME(reason) // libvirt, if it did not answer; bpf or fentry, if lacking; or a back end: rbd
    SUM(span_ns))

// What a tenant has in memory. Levels are summed over the readings, so that any window gives their
// mean. On a large host a tenant is not read in each interval, and an idle one seldom.
SERIES(29, SERIES_FOOTPRINT, FootprintRow, "footprint", EACH_INTERVAL,
    ID(tenant)
    SUM(readings)
    SUM(resident_bytes)
    SUM(swapped_bytes)
    SUM(huge_readings) // each of the next three levels is known at only some readings
    SUM(huge_bytes)
    SUM(merged_readings)
    SUM(merged_bytes)
    SUM(balloon_readings)
    SUM(balloon_bytes)
    SUM(span_ns)       // since the reading before; the rest are counted over it
    SUM(major_faults)
    SUM(pressure_ns)
    SUM(grown_bytes))  // by how much resident plus swapped rose

// Where a tenant's memory is, on a host with several NUMA nodes. A reading has a row for each node
// that holds any.
SERIES(30, SERIES_NODE_MEMORY, NodeMemoryRow, "node_memory", EACH_INTERVAL,
    ID(tenant)
    NUMBER(node)
    SUM(bytes)) // summed over the readings, so only the nodes' shares have a meaning

// The times that KVM was told to let go of a part of a guest's memory.
SERIES(31, SERIES_UNMAP, UnmapRow, "unmap", EACH_INTERVAL,
    ID(tenant)
    NAME(cause)   // reclaim, ksm, numa, compaction, balloon or other
    ID(culprit)   // none where it is the tenant's own doing, or nobody is to blame
    NAME(process) // the culprit's thread, where that took the pages of its own accord: "ksmd"
    SUM(count)
    SUM(bytes))

// The memory that was reclaimed to make room for a tenant's allocations, by itself or by kswapd.
SERIES(32, SERIES_RECLAIM, ReclaimRow, "reclaim", EACH_INTERVAL,
    ID(tenant)
    NAME(cgroup) // whose limit was reached; none where the host was short
    SUM(bytes))

// The time that a tenant stalled for memory, by what was short and because of whom. It is the
// longer of its blocked time and its cgroup's pressure.
SERIES(33, SERIES_SHORTAGE, ShortageRow, "shortage", EACH_INTERVAL,
    ID(tenant)
    NAME(cause)   // own-limit, shared-limit or host; none if no reclaim was seen
    NAME(cgroup)  // these three describe the limit
    NAME(setting) // its file: memory.max, memory.high or memory.limit_in_bytes
    NUMBER(limit_bytes)
    ID(culprit)
    NAME(reason)  // why it is to blame: grew, allocates or holds
    SUM(lost_ns))

// Sleep against a thread's will. The sums by cause are exact, and their split by the keys after
// `op` is sampled. A vCPU's blocked_ns that no row explains is sleep that its VMM chose.
SERIES(34, SERIES_BLOCKED, BlockedRow, "blocked_time", EACH_INTERVAL,
    ID(tenant)
    NAME(role)
    ID(vcpu)
    NAME(cause)        // memory, disk, vmm-lock, paused, migration or other
    NAME(op)           // for disk: read, write or flush, where the system call tells
    ID(culprit)        // for memory, one whose allocations caused the reclaim
    NAME(thread)       // of the culprit: it held the lock, or stopped or froze the tenant
    NUMBER(host_tid)   // that thread's, or 0
    NAME(thread_cause) // what blocked a lock's holder in turn
    ID(stack)          // where the thread slept; for vmm-lock, where the holder did
    SUM(blocked_ns)
    SUM(sleeps))       // that ended

// A guest's accesses to one port, MMIO address or MSR, and the time spent handling their exits.
// The address is unknown in the row that sums a VM's least used ones.
SERIES(35, SERIES_ACCESS, AccessRow, "device_access", EACH_DETAIL_PERIOD,
    ID(tenant)
    NAME(access) // port, mmio or msr
    NAME(reason) // of the exit; none where exits are not traced
    NUMBER(address)
    SUM(count)
    SUM(handling_ns))

// Where the guest stood during the samples that were taken while its exit was handled.
SERIES(36, SERIES_EXIT_SAMPLE, ExitSampleRow, "exit_sample", EACH_INTERVAL,
    ID(tenant)
    NAME(space)
    NAME(reason)
    ID(stack)
    SUM(count))

// The host's work on a tenant's behalf. It is never added to the tenant's UsageRow.
SERIES(37, SERIES_INDIRECT, IndirectRow, "indirect_work", EACH_INTERVAL,
    ID(tenant)
    NAME(kind) // softirq, writeback or page-in
    SUM(cpu_ns))

// What a tenant lost to the softirqs for another's packets. Small losses are left out.
SERIES(38, SERIES_PACKET_BLAME, PacketBlameRow, "packet_blame", EACH_INTERVAL,
    ID(victim)
    ID(culprit)
    NAME(interface) // the culprit's, on the host
    NAME(path)      // sent, steered (sent, and moved to another CPU by RPS) or received
    SUM(run_ns)     // they cut into the victim's threads
    SUM(wait_ns))   // it waited behind ksoftirqd; BlameRow has this too

// A stretch of time that a thread spent in one state: the timeline of `export --format trace`. An
// import has them all, cut at the ends of intervals. A live recording has those around its stalls,
// as far as an allowance goes, and one may lie a little before the interval that holds it.
SERIES(39, SERIES_SLICE, SliceRow, "slice", AS_EVENTS,
    ID(thread)   // a SliceThreadRow of the same interval; none for the idle task
    NAME(state)  // running; for an imported vCPU also waiting, halted, blocked, and beside them exit
    NAME(reason) // of an exit
    NUMBER(cpu)
    NUMBER(began_ns)
    SUM(duration_ns))

// Who the threads of an interval's slices were. A thread has another id in each interval.
SERIES(40, SERIES_SLICE_THREAD, SliceThreadRow, "slice_thread", AS_EVENTS,
    ID(thread)
    ID(tenant)
    ID(vcpu)
    NUMBER(host_tid)
    NAME(name)
    SUM(slices))

// The threads that ran and waited the most: 256 at most, of as many tenants as may be. What these
// rows leave of a UsageRow is the time of the tenant's other threads, so any of them may be dropped.
SERIES(41, SERIES_THREAD, ThreadRow, "thread_time", EACH_DETAIL_PERIOD,
    ID(tenant)
    NAME(role)
    NUMBER(host_tid)
    NAME(process)
    NAME(thread)
    SUM(cpu_ns)
    SUM(wait_ns))

#undef SERIES
