// Whom a thread works for, in the recording's terms.
#pragma once

#include "host/recording/rows.h"
#include "mapping/tenant.h"

typedef struct {
    RowId tenant;
    TenantKind kind;
    ThreadRole role;
    RowId vcpu;       // for ROLE_VCPU
    bool is_emulated; // that vCPU runs without KVM
} Owner;
