// Commands that change a tenant, in the words of whatever runs it. Each takes a row with a tenant's
// columns (see rule.h), and gives a line that is safe to paste into a shell, or NULL where no
// command is known.
#pragma once

#include "host/analysis/table.h"

// Sets the tenant's limit to so many CPUs.
char *remedy_limit(const Table *tenants, size_t row, double cpus);

// Takes away the limits of a VM's vCPUs, or those of its other threads.
char *remedy_lift_limit(const Table *tenants, size_t row, bool of_vcpus);

// Lets the tenant, or one of its vCPUs, run on CPUS, a list such as "0-3,8". Where its runtime pins
// only the whole tenant, the command is the same for every VCPU.
char *remedy_pin(const Table *tenants, size_t row, Figure vcpu, const char *cpus);
char *remedy_pin_emulator(const Table *tenants, size_t row, const char *cpus);

// Our own filters for the tenant: "OPTION TENANT", and with a REASON, --exit.
char *remedy_filter(const Table *tenants, size_t row, const char *option, const char *reason);
