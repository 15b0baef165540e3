// Commands that change a tenant, in the words of whatever runs it. Each takes a row with a tenant's
// columns (see rule.h), and gives a line that is safe to paste into a shell, or NULL where no
// command is sure to act on that tenant, and on nothing else.
#pragma once

#include "host/analysis/table.h"

#define SET_PROPERTY "systemctl set-property --runtime "

// WORD as a shell takes it. Quoting cannot help a word that would pass for an option, nor one that
// we could not print as it is.
char *remedy_quote(const char *word);

// The quoted name or id by which the tenant's runtime knows it: a domain, a container or a unit.
char *remedy_handle(const Table *tenants, size_t row);

// Whether a cgroup at or above the tenant's is root's to change, and no kubelet's or container's.
bool remedy_may_change_cgroup(const Table *tenants, size_t row, const char *cgroup);

// The quoted unit of such a cgroup, if systemd runs it, and so would undo a write to its files.
char *remedy_unit(const Table *tenants, size_t row, const char *cgroup);

// Sets the tenant's limit to so many CPUs.
char *remedy_limit(const Table *tenants, size_t row, double cpus);

// The same for a cgroup at or above the tenant's that is no container's or service's own.
char *remedy_limit_cgroup(const Table *tenants, size_t row, const char *cgroup, double cpus,
                          double period_us);

// Takes away the limits of a VM's threads of these roles.
char *remedy_lift_limit(const Table *tenants, size_t row, const char *const *roles);

// Lets the tenant, or one of its vCPUs, run on CPUS, a list such as "0-3,8".
char *remedy_pin(const Table *tenants, size_t row, Figure vcpu, const char *cpus);
char *remedy_pin_emulator(const Table *tenants, size_t row, const char *cpus);

// How long a command's change holds, as in "until a reboot"; NULL for one that changes nothing.
const char *remedy_lifetime(const char *command);

// Our own filters for the tenant: "OPTION TENANT", and with a REASON, --exit.
char *remedy_filter(const Table *tenants, size_t row, const char *option, const char *reason);
