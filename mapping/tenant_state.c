#include "mapping/tenant_state.h"

const char *state_kind_name(StateKind kind)
{
    static const char *const names[] = {
        [STATE_RUNNING] = "running",
        [STATE_BALLOONING] = "ballooning",
        [STATE_MIGRATING] = "migrating",
        [STATE_PAUSED] = "paused",
    };
    return names[kind];
}

const char *state_reason_name(StateReason reason)
{
    static const char *const names[] = {
        [REASON_UNKNOWN] = "unknown",
        [REASON_USER] = "user",
        [REASON_STARTING] = "starting",
        [REASON_IO_ERROR] = "io-error",
        [REASON_WATCHDOG] = "watchdog",
        [REASON_CRASHED] = "crashed",
        [REASON_SNAPSHOT] = "snapshot",
        [REASON_SAVE] = "save",
        [REASON_DUMP] = "dump",
        [REASON_GUEST_SLEEP] = "guest-sleep",
        [REASON_SHUTDOWN] = "shutdown",
        [REASON_FROZEN] = "frozen",
        [REASON_STOPPED] = "stopped",
        [REASON_IN] = "in",
        [REASON_OUT] = "out",
        [REASON_DIRTY_LOGGING] = "dirty-logging",
        [REASON_INFLATING] = "inflating",
        [REASON_DEFLATING] = "deflating",
    };
    return names[reason];
}
