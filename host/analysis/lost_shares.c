#include "host/analysis/lost_shares.h"

#include "host/analysis/lost.h"

extern const char lost_ranking_sql[], lost_shares_sql[];

#define CAUSE(column, heading)                                                                     \
    {                                                                                              \
        column, heading, SHOW_SHARE, "wanted_ns", .is_minor = true                                 \
    }

static const Display layout[] = {
    { "tenant", "TENANT" },
    { "kind", "KIND" },
    { "wanted_ns", "WANTED" },
    { "lost_ns", "LOST" },
    { "lost_ns", "SHARE", SHOW_SHARE, "wanted_ns" },
    CAUSE("neighbour_ns", "NEIGHBOUR"),
    CAUSE("host_ns", "HOST"),
    CAUSE("quota_ns", "QUOTA"),
    CAUSE("memory_ns", "MEMORY"),
    CAUSE("disk_ns", "DISK"),
    CAUSE("paused_ns", "PAUSED"),
    CAUSE("lock_ns", "VMM-LOCK"),
    CAUSE("self_ns", "SELF"),
    CAUSE("other_ns", "OTHER"),
    { NULL },
};

Table *lost_shares_compute(Analysis *analysis, unsigned count, GError **error)
{
    // Only the tenants that make the list have their loss divided up.
    g_autofree char *lost = lost_select();
    g_autofree char *sql = g_strdup_printf(
        "WITH ranked AS MATERIALIZED (%s), parts AS MATERIALIZED ("
        " WITH shown AS (SELECT tenant.* FROM ranked CROSS JOIN tenant USING (id)),"
        " filter AS (SELECT 0 AS has_tenants, NULL AS victim) SELECT * FROM (%s)) %s",
        lost_ranking_sql, lost, lost_shares_sql);
    Table *table = analysis_select(analysis, sql, FIELDS(field_figure("count", count)), error);
    if (table)
        table_set_layout(table, layout);
    return table;
}
