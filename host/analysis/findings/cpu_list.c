#include "host/analysis/findings/cpu_list.h"

#include <glib.h>
#include <stdbool.h>

static bool contains(const char *list, int64_t cpu)
{
    for (char *end; g_ascii_isdigit(*list); list = end + (*end == ',')) {
        int64_t first = g_ascii_strtoll(list, &end, 10);
        int64_t last = *end == '-' ? g_ascii_strtoll(end + 1, &end, 10) : first;
        if (first <= cpu && cpu <= last)
            return true;
    }
    return false;
}

static void has_cpu(sqlite3_context *context, G_GNUC_UNUSED int argc, sqlite3_value **argv)
{
    const char *list = (const char *)sqlite3_value_text(argv[0]);
    if (list)
        sqlite3_result_int(context, contains(list, sqlite3_value_int64(argv[1])));
}

void cpu_list_register(sqlite3 *database)
{
    sqlite3_create_function(database, "has_cpu", 2, SQLITE_UTF8 | SQLITE_DETERMINISTIC, NULL,
                            has_cpu, NULL, NULL);
}
