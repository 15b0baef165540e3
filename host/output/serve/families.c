#include "host/output/serve/families.h"

static void add_columns(GPtrArray *columns, const FamilyLabel *labels, size_t most)
{
    for (size_t i = 0; i < most && labels[i].column; i++) {
        if (!g_ptr_array_find_with_equal_func(columns, labels[i].column, g_str_equal, NULL))
            g_ptr_array_add(columns, (void *)labels[i].column);
    }
}

Table *families_select(Analysis *analysis, const View *view, GError **error)
{
    g_autoptr(GPtrArray) columns = g_ptr_array_new();
    for (const Family *family = view->metrics; family->name; family++) {
        add_columns(columns, family->labels, MAX_FAMILY_LABELS);
        add_columns(columns, family->columns, MAX_FAMILY_COLUMNS);
    }
    g_ptr_array_add(columns, NULL);
    g_autofree char *list = g_strjoinv(", ", (char **)columns->pdata);

    g_autoptr(GString) sql = g_string_new(NULL);
    g_string_printf(sql, "SELECT %s FROM (%s) ORDER BY ", list, view->sql);
    const FamilyLabel *sizes = view->metrics[0].columns;
    for (size_t i = 0; i < MAX_FAMILY_COLUMNS && sizes[i].column; i++)
        g_string_append_printf(sql, "%sifnull(%s, 0)", i ? " + " : "", sizes[i].column);
    g_string_append(sql, " DESC");
    sqlite3_stmt *query = recording_query(analysis_recording(analysis), sql->str, NULL, 0, error);
    return query ? analysis_rows(analysis, view->name, query, error) : NULL;
}

// Alerts tell waits for a CPU limit from all others by this one cause, whoever's limit it is.
const char *family_label_value(const FamilyLabel *label, const char *text)
{
    bool is_shared_quota = g_str_equal(label->label, "cause") && !g_strcmp0(text, "shared-quota");
    return is_shared_quota ? "quota" : text;
}
