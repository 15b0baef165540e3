#include "host/analysis/functions.h"

#include "host/analysis/stacks.h"
#include "host/analysis/units.h"

extern const char unsampled_guests_sql[], cut_stacks_sql[];

typedef struct {
    const NamedFrame *frame;
    int64_t self;
    int64_t inclusive;
    size_t last_stack; // so that a function that recurses counts once
} Tally;

typedef struct {
    Table *table;
    int64_t all_samples;
    size_t stack_number;
    const char *tenant;
    const char *tenant_key;
    GArray *tallies; // of the current tenant, by the frame's index
    GArray *touched; // the indexes in use
} Counter;

static void sum_samples(const NamedStack *stack, void *data)
{
    *(int64_t *)data += stack->count;
}

static void finish_tenant(Counter *counter)
{
    Table *table = counter->table;
    for (unsigned i = 0; i < counter->touched->len; i++) {
        unsigned index = g_array_index(counter->touched, unsigned, i);
        Tally *tally = &g_array_index(counter->tallies, Tally, index);
        table_add_text(table, counter->tenant);
        table_add_text(table, counter->tenant_key);
        table_add_text(table, tally->frame->space);
        table_add_text(table, tally->frame->module);
        table_add_text(table, tally->frame->function);
        table_add_flag(table, tally->frame->is_inferred);
        table_add_figure(table, tally->self);
        table_add_figure(table, tally->inclusive);
        table_add_real(table, (double)tally->self / counter->all_samples);
        table_add_real(table, (double)tally->inclusive / counter->all_samples);
        *tally = (Tally){ 0 };
    }
    g_array_set_size(counter->touched, 0);
}

static Tally *find_tally(Counter *counter, const NamedFrame *frame)
{
    if (frame->index >= counter->tallies->len)
        g_array_set_size(counter->tallies, frame->index + 1);
    Tally *tally = &g_array_index(counter->tallies, Tally, frame->index);
    if (!tally->frame)
        g_array_append_val(counter->touched, frame->index);
    tally->frame = frame;
    return tally;
}

static void count_stack(const NamedStack *stack, void *data)
{
    Counter *counter = data;
    if (stack->tenant_key != counter->tenant_key)
        finish_tenant(counter);
    counter->tenant = stack->tenant;
    counter->tenant_key = stack->tenant_key;
    counter->stack_number++;
    for (unsigned i = 0; i < stack->depth; i++) {
        Tally *tally = find_tally(counter, stack->frames[i]);
        if (tally->last_stack != counter->stack_number)
            tally->inclusive += stack->count;
        tally->last_stack = counter->stack_number;
        if (i == stack->depth - 1)
            tally->self += stack->count;
    }
}

static bool warn_of_unsampled(Analysis *analysis, Table *table, GError **error)
{
    g_autoptr(Table) guests = analysis_select(analysis, unsampled_guests_sql, NULL, 0, error);
    for (size_t row = 0; guests && row < table_length(guests); row++)
        table_warn(table,
                   "%s ran guest code for %s, but these samples see no guest addresses, so that "
                   "time is missing or looks like the host's" HINT
                   "sample with the default event, on a kernel with BTF for its KVM module",
                   table_text(guests, row, "name") ?: "a VM",
                   units_duration(table_real(guests, row, "guest_ns")).text);
    return guests;
}

static bool warn_of_cut_stacks(Analysis *analysis, Table *table, GError **error)
{
    g_autoptr(Table) cut = analysis_select(analysis, cut_stacks_sql, NULL, 0, error);
    if (cut && table_length(cut) > 0)
        table_warn(
            table,
            "%.0f%% of the host's user stacks were cut short, so callers' totals are low" HINT
            "for programs with no frame pointers, record with --call-graph dwarf",
            table_real(cut, 0, "percent"));
    return cut;
}

Table *functions_compute(Analysis *analysis, GError **error)
{
    g_autoptr(Table) table = analysis_table(
        analysis, "functions",
        COLUMNS("tenant", "tenant_key", "space", "module", "function", "inferred", "self_samples",
                "inclusive_samples", "self_fraction", "inclusive_fraction"));
    g_autoptr(Stacks) stacks = stacks_new(analysis, error);
    if (!stacks || !warn_of_unsampled(analysis, table, error) ||
        !warn_of_cut_stacks(analysis, table, error))
        return NULL;

    g_autoptr(GArray) tallies = g_array_new(false, true, sizeof(Tally));
    g_autoptr(GArray) touched = g_array_new(false, false, sizeof(unsigned));
    Counter counter = { .table = table, .tallies = tallies, .touched = touched };
    stacks_foreach(stacks, sum_samples, &counter.all_samples);
    stacks_foreach(stacks, count_stack, &counter);
    finish_tenant(&counter);
    table_sort(table, "inclusive_samples", true);
    table_sort(table, "self_samples", true);
    return g_steal_pointer(&table);
}
