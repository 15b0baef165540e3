#include "host/recording/renumbering.h"

#include <string.h>

#define IS_ONE_OF(name, ...) g_strv_contains((const char *const[]){ __VA_ARGS__, NULL }, name)

Meaning renumbering_meaning(const char *table, const char *column)
{
    if (g_str_equal(column, table))
        return MEANS_OTHER; // a vCPU's index
    if (g_str_equal(column, "id"))
        return renumbering_meaning("", table) ?: MEANS_ID;
    if (IS_ONE_OF(column, "tenant", "victim", "culprit", "parent"))
        return MEANS_TENANT;
    if (g_str_equal(column, "vcpu"))
        return MEANS_VCPU;
    if (IS_ONE_OF(column, "process", "module", "frame", "stack", "caller"))
        return MEANS_ID;
    if (IS_ONE_OF(column, "start_ns", "end_ns", "time_ns", "last_ns", "born_ns", "gone_ns",
                  "until_ns", "began_ns"))
        return MEANS_TIME;
    return MEANS_OTHER;
}

int64_t renumbering_apply(const Renumbering *renumbering, Meaning meaning, int64_t value)
{
    if (meaning == MEANS_TIME && value >= 0)
        return MIN(value, INT64_MAX - renumbering->shift_ns) + renumbering->shift_ns;
    if (meaning == MEANS_OTHER || value <= 0)
        return value;
    GHashTable *known = meaning == MEANS_TENANT ? renumbering->tenants
                        : meaning == MEANS_VCPU ? renumbering->vcpus
                                                : NULL;
    RowId id = known ? GPOINTER_TO_SIZE(g_hash_table_lookup(known, GSIZE_TO_POINTER(value))) : 0;
    return id ?: renumbering->base + value % (INT64_C(1) << RUN_ID_BITS);
}

static Meaning meaning_in_series(const SeriesColumn *column)
{
    if (column->kind == COLUMN_ID)
        return renumbering_meaning("", column->name) ?: MEANS_ID;
    if (column->kind == COLUMN_NAME)
        return MEANS_ID;
    return g_str_equal(column->name, "began_ns") ? MEANS_TIME : MEANS_OTHER;
}

bool renumbering_changes(const Renumbering *renumbering, const Series *series)
{
    return renumbering->base || (renumbering->shift_ns && series_column(series, "began_ns") >= 0);
}

void renumbering_add_rows(const Renumbering *renumbering, const Series *series, const Tally *from,
                          Tally *to)
{
    unsigned key_count = series_key_count(series);
    Meaning meanings[SERIES_MAX_COLUMNS];
    for (unsigned column = 0; column < key_count; column++)
        meanings[column] = meaning_in_series(&series->columns[column]);

    for (size_t i = 0; i < tally_count(from); i++) {
        int64_t row[SERIES_MAX_COLUMNS];
        memcpy(row, tally_row(from, i), tally_width(from) * sizeof(*row));
        for (unsigned column = 0; column < key_count; column++)
            row[column] = renumbering_apply(renumbering, meanings[column], row[column]);
        tally_add(to, row);
    }
}
