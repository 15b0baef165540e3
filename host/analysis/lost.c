#include "host/analysis/lost.h"

extern const char view_steal_sql[], lost_blocked_sql[];

char *lost_select(void)
{
    return g_strdup_printf(
        "SELECT victim AS tenant, victim_key AS tenant_key, role, cause, culprit,"
        " culprit_key, wait_ns AS lost_ns FROM (%s) "
        " UNION ALL SELECT * FROM (%s) WHERE " LOSING_ROLE,
        view_steal_sql, lost_blocked_sql);
}

bool lost_define(Analysis *analysis, GError **error)
{
    g_autofree char *select = lost_select();
    g_autofree char *create = g_strconcat("CREATE TEMP VIEW IF NOT EXISTS lost AS ", select, NULL);
    return recording_run(analysis_recording(analysis), create, error);
}
