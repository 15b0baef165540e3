#include "host/analysis/filter.h"

#include "host/analysis/nearest.h"

extern const char filter_sql[];

enum {
    MAX_KEYS_LISTED = 8
};

// The victim whose name matches nothing.
static const RowId NOBODY = INT64_MAX;

bool filter_define(Recording *recording, GError **error)
{
    return recording_run(recording, filter_sql, error);
}

// Fails, suggesting some of the names that NAMES_SQL selects, unless the filter allows absence.
static bool refuse_name(Analysis *analysis, const char *typed, const char *noun,
                        const char *names_sql, GError **error)
{
    if (analysis_filter(analysis)->allows_absent)
        return true;
    g_autoptr(Table) table = analysis_select(analysis, names_sql, NULL, 0, error);
    if (!table)
        return false;
    g_autofree const char **names = g_new0(const char *, table_length(table) + 1);
    for (size_t row = 0; row < table_length(table); row++)
        names[row] = table_text(table, row, "name");
    g_autofree char *plural = g_strconcat(noun, "s", NULL);
    g_autofree char *hint = nearest_hint(typed, names, plural);
    g_set_error(error, ANALYSIS_ERROR, 0, "%s: the recording has no such %s" HINT "%s", typed, noun,
                hint);
    return false;
}

static bool refuse_tenant(Analysis *analysis, const char *typed, GError **error)
{
    return refuse_name(analysis, typed, "tenant",
                       "SELECT name FROM tenant WHERE name NOT NULL GROUP BY name "
                       "ORDER BY min(kind NOT IN ('vm', 'container')), name",
                       error);
}

static bool refuse_namesakes(const char *typed, const Table *namesakes, GError **error)
{
    g_autoptr(GString) keys = g_string_new(NULL);
    for (size_t row = 0; row < MIN(table_length(namesakes), MAX_KEYS_LISTED); row++)
        g_string_append_printf(keys, "%s%s", row ? ", " : "",
                               table_text(namesakes, row, "key") ?: "-");
    g_set_error(error, ANALYSIS_ERROR, 0, "%s: %zu tenants have this name" HINT "give a key: %s",
                typed, table_length(namesakes), keys->str);
    return false;
}

// A key comes first, so that no tenant can pass for another by the name that it chooses.
static Table *find_tenants(Analysis *analysis, const char *typed, bool is_glob, GError **error)
{
    return analysis_select(
        analysis,
        "SELECT id, key, id IN present AS is_present FROM tenant"
        " WHERE iif(:typed IN (SELECT key FROM tenant),"
        " key = :typed, :typed IN (name, runtime_id) OR name GLOB :glob) ORDER BY is_present DESC, "
        "id",
        FIELDS(field_text("typed", typed), field_text("glob", is_glob ? typed : NULL)), error);
}

static bool find_victim(Analysis *analysis, const char *typed, RowId *victim, GError **error)
{
    g_autoptr(Table) found = find_tenants(analysis, typed, false, error);
    if (!found)
        return false;
    *victim = NOBODY;
    if (table_length(found) == 0)
        return refuse_tenant(analysis, typed, error);
    // A namesake of another time is in nobody's way.
    if (table_length(found) > 1 &&
        table_figure(found, 0, "is_present") == table_figure(found, 1, "is_present"))
        return refuse_namesakes(typed, found, error);
    *victim = table_figure(found, 0, "id");
    return true;
}

static bool match_tenant(Analysis *analysis, const char *glob, GError **error)
{
    g_autoptr(Table) found = find_tenants(analysis, glob, true, error);
    if (!found)
        return false;
    for (size_t row = 0; row < table_length(found); row++)
        if (!recording_change(analysis_recording(analysis),
                              "INSERT OR IGNORE INTO matching VALUES (:id)",
                              FIELDS(field_id("id", table_figure(found, row, "id"))), error))
            return false;
    return table_length(found) > 0 || refuse_tenant(analysis, glob, error);
}

static bool match_tenants(Analysis *analysis, const char *const *globs, GError **error)
{
    if (!globs)
        return recording_run(analysis_recording(analysis),
                             "INSERT INTO matching SELECT id FROM tenant", error);
    for (const char *const *glob = globs; *glob; glob++)
        if (!match_tenant(analysis, *glob, error))
            return false;
    return true;
}

// A window may lack a reason that the rest of the recording has, so there any stored name passes.
static bool check_reason(Analysis *analysis, const char *reason, GError **error)
{
    const Filter *filter = analysis_filter(analysis);
    g_autoptr(Table) found = analysis_select(
        analysis,
        "SELECT id FROM name WHERE text = :reason COLLATE NOCASE AND (:is_window OR text IN "
        "(SELECT reason FROM exit UNION SELECT reason FROM sample))",
        FIELDS(field_text("reason", reason), field_figure("is_window", filter->from || filter->to)),
        error);
    if (!found)
        return false;
    return table_length(found) > 0 ||
           refuse_name(analysis, reason, "exit reason",
                       "SELECT reason AS name FROM exit WHERE reason NOT NULL GROUP BY reason "
                       "ORDER BY total(count) DESC",
                       error);
}

// Samples know processes, and so do the rows of threads.
static bool check_process(Analysis *analysis, const char *glob, GError **error)
{
#define PROCESS_NAMES "SELECT name FROM process UNION ALL SELECT process FROM thread_time"
    g_autoptr(Table) found = analysis_select(
        analysis, "SELECT 1 FROM (" PROCESS_NAMES ") WHERE name = :glob OR name GLOB :glob LIMIT 1",
        FIELDS(field_text("glob", glob)), error);
    return found &&
           (table_length(found) > 0 ||
            refuse_name(analysis, glob, "process name",
                        "SELECT DISTINCT name FROM (" PROCESS_NAMES ") WHERE name NOT NULL",
                        error));
}

bool filter_apply(Analysis *analysis, GError **error)
{
    RowId victim = 0;
    const Filter *filter = analysis_filter(analysis);
    Recording *recording = analysis_recording(analysis);
    return recording_run(recording, "DELETE FROM filter; DELETE FROM matching; DELETE FROM subject",
                         error) &&
           match_tenants(analysis, filter->tenants, error) &&
           (!filter->victim || find_victim(analysis, filter->victim, &victim, error)) &&
           (!filter->reason || check_reason(analysis, filter->reason, error)) &&
           (!filter->process || filter->allows_absent ||
            check_process(analysis, filter->process, error)) &&
           recording_change(recording,
                            "INSERT INTO filter VALUES (:has_tenants, :victim, :reason, :process)",
                            FIELDS(field_figure("has_tenants", filter->tenants != NULL),
                                   field_id("victim", victim), field_text("reason", filter->reason),
                                   field_text("process", filter->process)),
                            error) &&
           recording_run(recording,
                         victim ? "INSERT INTO subject SELECT victim FROM filter"
                                : "INSERT INTO subject SELECT id FROM matching",
                         error);
}
