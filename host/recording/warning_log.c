#include "host/recording/warning_log.h"

#include <inttypes.h>

// A warning that has not been given for this long counts as new again, and takes up no room.
#define MEMORY_NS (600 * NS_PER_S)

enum {
    MAX_WARNINGS = 1000
};

// A run of intervals in which one warning was given: a row of the table.
typedef struct {
    RowId id;
    int64_t time_ns;
    int64_t last_ns;
    bool is_for_ever;
} Spell;

struct WarningLog {
    Store *store;
    GHashTable *spells; // the latest of each warning
    RowId last_id;
    int64_t previous_ns; // when the last whole interval began
};

WarningLog *warning_log_new(Store *store)
{
    WarningLog *log = g_new(WarningLog, 1);
    *log = (WarningLog){ store, g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free) };
    return log;
}

void warning_log_free(WarningLog *log)
{
    g_hash_table_unref(log->spells);
    g_free(log);
}

static void put(WarningLog *log, Warning warning, const Spell *spell)
{
    store_put(log->store, "warning",
              FIELDS(field_id("id", spell->id), field_text("text", warning.text),
                     field_figure("time_ns", spell->time_ns),
                     field_figure("last_ns", warning.lasts ? UNKNOWN : spell->last_ns),
                     field_id("tenant", warning.tenant)),
              NULL);
}

static WarningFate note(WarningLog *log, Warning warning, int64_t start_ns, unsigned room)
{
    g_autofree char *key =
        g_strdup_printf("%d %" PRId64 " %s", warning.lasts, warning.tenant, warning.text);
    Spell *spell = g_hash_table_lookup(log->spells, key);
    bool is_new = !spell;
    if (is_new && g_hash_table_size(log->spells) >= room)
        return WARNING_DROPPED;
    if (is_new)
        g_hash_table_insert(log->spells, g_steal_pointer(&key), spell = g_new(Spell, 1));

    if (is_new || (!warning.lasts && spell->last_ns < log->previous_ns))
        *spell = (Spell){ ++log->last_id, start_ns, UNKNOWN, warning.lasts && !warning.tenant };
    bool has_grown = !warning.lasts && spell->last_ns < start_ns;
    spell->last_ns = start_ns;
    if (is_new || has_grown)
        put(log, warning, spell);
    return is_new ? WARNING_NEW : WARNING_REPEATED;
}

WarningFate warning_log_add(WarningLog *log, Warning warning, int64_t start_ns)
{
    WarningFate fate = note(log, warning, start_ns, MAX_WARNINGS);
    if (fate == WARNING_DROPPED)
        note(log, (Warning){ "there were too many different warnings to keep them all" }, start_ns,
             G_MAXUINT);
    return fate;
}

static gboolean is_stale(G_GNUC_UNUSED void *key, void *value, void *data)
{
    const Spell *spell = value;
    return !spell->is_for_ever && ((WarningLog *)data)->previous_ns - spell->last_ns > MEMORY_NS;
}

void warning_log_end_interval(WarningLog *log, int64_t start_ns)
{
    log->previous_ns = start_ns;
    g_hash_table_foreach_remove(log->spells, is_stale, log);
}
