// Where threads may run, and under which scheduling policy.
#pragma once

#include <stddef.h>
#include <sys/types.h>

// The CPUs that any of the threads may use, as in "0-3,8". NULL if all of them have gone.
char *affinity_read_cpus(const pid_t *host_tids, size_t count);

// "realtime" or "deadline" if one of the threads has such a policy, else NULL.
const char *affinity_read_policy(const pid_t *host_tids, size_t count);
