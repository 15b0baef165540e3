#include "host/analysis/stacks.h"
#include "host/analysis/views/view.h"

typedef struct {
    const NamedFrame *frame;
    const char *container;
    int64_t self;
    int64_t inclusive;
    size_t last_stack; // so that a function that recurses counts once
    unsigned next;     // as in `places`, of the same function in another container
} FunctionSamples;

typedef struct {
    Table *table;
    int64_t all_samples;
    size_t stack_number;
    const char *tenant;
    const char *tenant_key;
    GArray *functions; // of the current tenant
    GArray *places;    // by a frame's index: where it is among those, from 1; or 0
} Counter;

static void sum_samples(const NamedStack *stack, void *data)
{
    *(int64_t *)data += stack->count;
}

static void finish_tenant(Counter *counter)
{
    Table *table = counter->table;
    for (unsigned i = 0; i < counter->functions->len; i++) {
        const FunctionSamples *function = &g_array_index(counter->functions, FunctionSamples, i);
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
        table_add_text(table, function->container);
        g_array_index(counter->places, unsigned, function->frame->index) = 0;
    }
    g_array_set_size(counter->functions, 0);
}

static FunctionSamples *find_function(Counter *counter, const NamedFrame *frame,
                                      const char *container)
{
    if (frame->index >= counter->places->len)
        g_array_set_size(counter->places, frame->index + 1);
    unsigned *first = &g_array_index(counter->places, unsigned, frame->index);
    for (unsigned place = *first; place;) {
        FunctionSamples *function = &g_array_index(counter->functions, FunctionSamples, place - 1);
        if (function->container == container)
            return function;
        place = function->next;
    }
    g_array_append_vals(counter->functions, &(FunctionSamples){ frame, container, .next = *first },
                        1);
    *first = counter->functions->len;
    return &g_array_index(counter->functions, FunctionSamples, *first - 1);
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
        FunctionSamples *function = find_function(counter, stack->frames[i], stack->container);
        if (function->last_stack != counter->stack_number)
            function->inclusive += stack->count;
        function->last_stack = counter->stack_number;
        if (i == stack->depth - 1)
            function->self += stack->count;
    }
}

static Table *functions_compute(Analysis *analysis, GError **error)
{
    g_autoptr(Table) table = analysis_table(
        analysis, "functions",
        COLUMNS("tenant", "tenant_key", "space", "module", "function", "inferred", "self_samples",
                "inclusive_samples", "self_fraction", "inclusive_fraction", "container"));
    g_autoptr(Stacks) stacks = stacks_new(analysis, error);
    g_autoptr(Stacks) causes = stacks ? stacks_new_of_exits(analysis, error) : NULL;
    if (!causes || !stacks_warn(analysis, table, error))
        return NULL;

    g_autoptr(GArray) functions = g_array_new(false, false, sizeof(FunctionSamples));
    g_autoptr(GArray) places = g_array_new(false, true, sizeof(unsigned));
    Counter counter = { .table = table, .functions = functions, .places = places };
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
    ROWS(.compute = functions_compute, .has_long_tail = true, OF_SAMPLES, .when_empty = ONLY_IDLE),
    LAYOUT(
        { "self_fraction", "SELF" },
        { "inclusive_fraction", "TOTAL" },
        { "tenant", "TENANT" },
        { "container", "CONTAINER", .is_minor = true },
        { "space", "SPACE" },
        { "function", "FUNCTION" },
        { "inferred", "INFERRED", .is_minor = true },
        { "module", "MODULE", .is_minor = true },
        { "self_samples", "SAMPLES", .is_minor = true }),
    DIFF(
        "SELECT 1 FROM sample LIMIT 1",
        { "tenant", "space", "module", "function", "container" },
        { { "self_samples", "cpu_fraction", SAMPLES_IN_CPUS },
          { "self_samples", "samples_rate", PER_SECOND } },
        LAYOUT(A_B_CHANGE("cpu_fraction", "CPU"), { "tenant", "TENANT" },
               { "container", "CONTAINER", .is_minor = true }, { "function", "FUNCTION" },
               { "space", "SPACE", .is_minor = true },
               { "change_samples_rate", "SAMPLES/S", SHOW_CHANGE, .is_minor = true })),
    IN_TOP("Hot functions", 12),
    NOT_ON_PAGE, // the flame graph stands for it
    NO_METRICS);
