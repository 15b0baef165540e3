#include "host/analysis/stacks.h"
#include "host/analysis/units.h"
#include "host/analysis/views/view.h"

extern const char unsampled_guests_sql[], cut_stacks_sql[];

typedef struct {
    const NamedFrame *frame;
    int64_t self;
    int64_t inclusive;
    size_t last_stack; // so that a function that recurses counts once
} FunctionSamples;

typedef struct {
    Table *table;
    int64_t all_samples;
    size_t stack_number;
    const char *tenant;
    const char *tenant_key;
    GArray *functions; // of the current tenant, by the frame's index
    GArray *touched;   // the indexes in use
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
        FunctionSamples *function = &g_array_index(counter->functions, FunctionSamples, index);
        table_add_text(table, counter->tenant);
        table_add_text(table, counter->tenant_key);
        table_add_text(table, function->frame->space);
        table_add_text(table, function->frame->module);
        table_add_text(table, function->frame->function);
        table_add_flag(table, function->frame->is_inferred);
        table_add_figure(table, function->self);
        table_add_figure(table, function->inclusive);
        table_add_real(table, (double)function->self / counter->all_samples);
        table_add_real(table, (double)function->inclusive / counter->all_samples);
        *function = (FunctionSamples){ 0 };
    }
    g_array_set_size(counter->touched, 0);
}

static FunctionSamples *find_function(Counter *counter, const NamedFrame *frame)
{
    if (frame->index >= counter->functions->len)
        g_array_set_size(counter->functions, frame->index + 1);
    FunctionSamples *function = &g_array_index(counter->functions, FunctionSamples, frame->index);
    if (!function->frame)
        g_array_append_val(counter->touched, frame->index);
    function->frame = frame;
    return function;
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
        FunctionSamples *function = find_function(counter, stack->frames[i]);
        if (function->last_stack != counter->stack_number)
            function->inclusive += stack->count;
        function->last_stack = counter->stack_number;
        if (i == stack->depth - 1)
            function->self += stack->count;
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

static Table *functions_compute(Analysis *analysis, GError **error)
{
    g_autoptr(Table) table = analysis_table(
        analysis, "functions",
        COLUMNS("tenant", "tenant_key", "space", "module", "function", "inferred", "self_samples",
                "inclusive_samples", "self_fraction", "inclusive_fraction"));
    g_autoptr(Stacks) stacks = stacks_new(analysis, error);
    g_autoptr(Stacks) causes = stacks ? stacks_new_of_exits(analysis, error) : NULL;
    if (!causes || !warn_of_unsampled(analysis, table, error) ||
        !warn_of_cut_stacks(analysis, table, error))
        return NULL;

    g_autoptr(GArray) functions = g_array_new(false, true, sizeof(FunctionSamples));
    g_autoptr(GArray) touched = g_array_new(false, false, sizeof(unsigned));
    Counter counter = { .table = table, .functions = functions, .touched = touched };
    stacks_foreach(stacks, sum_samples, &counter.all_samples);
    stacks_foreach(stacks, count_stack, &counter);
    finish_tenant(&counter);
    // These are the same samples again, so they add nothing to the whole.
    stacks_foreach(causes, count_stack, &counter);
    finish_tenant(&counter);
    table_sort(table, "inclusive_samples", true);
    table_sort(table, "self_samples", true);
    return g_steal_pointer(&table);
}

// clang-format off
DEFINE_VIEW(functions, "samples by function, in guests and on the host",
    ROWS(.compute = functions_compute, .has_long_tail = true, .obeys_exit = true,
         .when_empty = NO_SAMPLES),
    LAYOUT(
        { "self_fraction", "SELF" },
        { "inclusive_fraction", "TOTAL" },
        { "tenant", "TENANT" },
        { "space", "SPACE" },
        { "function", "FUNCTION" },
        { "inferred", "INFERRED", .is_minor = true },
        { "module", "MODULE", .is_minor = true },
        { "self_samples", "SAMPLES", .is_minor = true }),
    DIFF(
        "SELECT 1 FROM sample LIMIT 1",
        { "tenant", "space", "module", "function" },
        { { "self_samples", "cpu_fraction", SAMPLES_IN_CPUS },
          { "self_samples", "samples_rate", PER_SECOND } },
        LAYOUT(A_B_CHANGE("cpu_fraction", "CPU"), { "tenant", "TENANT" },
          { "function", "FUNCTION" },
               { "space", "SPACE", .is_minor = true },
               { "change_samples_rate", "SAMPLES/S", SHOW_CHANGE, .is_minor = true })),
    IN_TOP("Hot functions", 12),
    NOT_ON_PAGE, // the flame graph stands for it
    NO_METRICS);
