// Whether a VM or a container runs as usual, and if not, why.
#pragma once

#include <stdbool.h>

// Where several hold at once, the later one here is the tenant's.
typedef enum {
    STATE_RUNNING,
    STATE_BALLOONING,
    STATE_MIGRATING,
    STATE_PAUSED,
} StateKind;

typedef enum {
    REASON_NONE,
    // Of a pause
    REASON_UNKNOWN,
    REASON_USER,
    REASON_STARTING,
    REASON_IO_ERROR,
    REASON_WATCHDOG,
    REASON_CRASHED,
    REASON_SNAPSHOT,
    REASON_SAVE,
    REASON_DUMP,
    REASON_GUEST_SLEEP,
    REASON_SHUTDOWN,
    REASON_FROZEN,
    REASON_STOPPED,
    // Of a migration
    REASON_IN,
    REASON_OUT,
    REASON_DIRTY_LOGGING,
    // Of ballooning
    REASON_INFLATING,
    REASON_DEFLATING,
} StateReason;

typedef struct {
    StateKind kind;
    StateReason reason;
} TenantState;

const char *state_kind_name(StateKind kind);

// NULL for REASON_NONE.
const char *state_reason_name(StateReason reason);

static inline bool states_equal(TenantState a, TenantState b)
{
    return a.kind == b.kind && a.reason == b.reason;
}
