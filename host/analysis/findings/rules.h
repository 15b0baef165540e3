// Every rule, by the file that has it.
#pragma once

#include "host/analysis/findings/rule.h"

// waits.c: a tenant is runnable, and does not run.
extern const Rule noisy_neighbour_rule, host_work_rule, own_threads_rule, unexplained_wait_rule;
extern const Rule overcommitted_rule, host_steal_rule;

// pinning.c: it queues on the CPUs that it may use, while others are spare.
extern const Rule pinning_rule;

// quotas.c: it is held back by a CPU limit.
extern const Rule own_quota_rule, shared_quota_rule;

// slowdowns.c: it loses time in ways that no steal counter shows.
extern const Rule exit_storm_rule, lock_holder_rule, smt_sibling_rule, vcpu_blocked_rule;
extern const Rule halt_polling_rule, migrations_rule, short_slices_rule;

// devices.c: disks, networks and interrupts.
extern const Rule disk_neighbour_rule, disk_limit_rule, packet_drops_rule, interrupts_rule;

// data_quality.c: the figures themselves are in question.
extern const Rule few_samples_rule, lost_samples_rule, steal_mismatch_rule;
