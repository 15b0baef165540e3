#include "host/resolve/event_names.h"

// A period is fixed, so that a share of the samples is a share of the events. These are primes,
// which keeps them out of step with loops.
enum {
    EVERY_EVENT = 1,
    FAULT_PERIOD = 53,
    RARE_PERIOD = 100003,
    FREQUENT_PERIOD = 10000019,
};

#define HARDWARE(config) PERF_TYPE_HARDWARE, PERF_COUNT_HW_##config
#define SOFTWARE(config) PERF_TYPE_SOFTWARE, PERF_COUNT_SW_##config

static const NamedEvent named_events[] = {
    { "cycles", "cpu-cycles", HARDWARE(CPU_CYCLES), FREQUENT_PERIOD },
    { "instructions", NULL, HARDWARE(INSTRUCTIONS), FREQUENT_PERIOD },
    { "cache-references", NULL, HARDWARE(CACHE_REFERENCES), RARE_PERIOD },
    { "cache-misses", NULL, HARDWARE(CACHE_MISSES), RARE_PERIOD },
    { "branches", "branch-instructions", HARDWARE(BRANCH_INSTRUCTIONS), FREQUENT_PERIOD },
    { "branch-misses", NULL, HARDWARE(BRANCH_MISSES), RARE_PERIOD },
    { "bus-cycles", NULL, HARDWARE(BUS_CYCLES), FREQUENT_PERIOD },
    { "ref-cycles", NULL, HARDWARE(REF_CPU_CYCLES), FREQUENT_PERIOD },
    { "stalled-cycles-frontend", "idle-cycles-frontend", HARDWARE(STALLED_CYCLES_FRONTEND),
      FREQUENT_PERIOD },
    { "stalled-cycles-backend", "idle-cycles-backend", HARDWARE(STALLED_CYCLES_BACKEND),
      FREQUENT_PERIOD },
    { "cpu-clock", NULL, SOFTWARE(CPU_CLOCK), FREQUENT_PERIOD },
    { "task-clock", NULL, SOFTWARE(TASK_CLOCK), FREQUENT_PERIOD },
    { "page-faults", "faults", SOFTWARE(PAGE_FAULTS), FAULT_PERIOD },
    { "minor-faults", NULL, SOFTWARE(PAGE_FAULTS_MIN), FAULT_PERIOD },
    { "major-faults", NULL, SOFTWARE(PAGE_FAULTS_MAJ), EVERY_EVENT },
    { "context-switches", "cs", SOFTWARE(CONTEXT_SWITCHES), FAULT_PERIOD },
    { "cpu-migrations", "migrations", SOFTWARE(CPU_MIGRATIONS), EVERY_EVENT },
    { "alignment-faults", NULL, SOFTWARE(ALIGNMENT_FAULTS), EVERY_EVENT },
    { "emulation-faults", NULL, SOFTWARE(EMULATION_FAULTS), EVERY_EVENT },
};

// A cache event is one of each. The indexes are the kernel's numbers.
static const char *const caches[] = { "L1-dcache", "L1-icache", "LLC", "dTLB",
                                      "iTLB",      "branch",    "node" };
static const char *const cache_outcomes[][2] = {
    { "loads", "load-misses" },
    { "stores", "store-misses" },
    { "prefetches", "prefetch-misses" },
};

enum {
    CACHE_EVENTS = G_N_ELEMENTS(caches) * G_N_ELEMENTS(cache_outcomes) * 2
};

static char *describe_cache_event(unsigned number, NamedEvent *event)
{
    unsigned cache = number / 6, operation = number / 2 % 3, is_miss = number % 2;
    *event = (NamedEvent){ .type = PERF_TYPE_HW_CACHE,
                           .config = cache | operation << 8 | is_miss << 16,
                           .period = is_miss ? RARE_PERIOD : FREQUENT_PERIOD };
    return g_strconcat(caches[cache], "-", cache_outcomes[operation][is_miss], NULL);
}

bool event_find_named(const char *name, NamedEvent *event)
{
    for (size_t i = 0; i < G_N_ELEMENTS(named_events); i++) {
        *event = named_events[i];
        if (g_str_equal(name, event->name) || g_strcmp0(name, event->alias) == 0)
            return true;
    }
    for (unsigned i = 0; i < CACHE_EVENTS; i++) {
        g_autofree char *known = describe_cache_event(i, event);
        if (g_str_equal(name, known))
            return true;
    }
    *event = (NamedEvent){ .type = PERF_TYPE_RAW, .period = RARE_PERIOD };
    return *name == 'r' &&
           g_ascii_string_to_unsigned(name + 1, 16, 0, UINT64_MAX, &event->config, NULL);
}

void event_add_names(GStrvBuilder *names)
{
    for (size_t i = 0; i < G_N_ELEMENTS(named_events); i++)
        g_strv_builder_add(names, named_events[i].name);
    for (unsigned i = 0; i < CACHE_EVENTS; i++) {
        g_autofree char *name = describe_cache_event(i, &(NamedEvent){ 0 });
        g_strv_builder_add(names, name);
    }
}

char *event_name(const struct perf_event_attr *attr)
{
    for (size_t i = 0; i < G_N_ELEMENTS(named_events); i++) {
        if (named_events[i].type == attr->type && named_events[i].config == attr->config)
            return g_strdup(named_events[i].name);
    }
    for (unsigned i = 0; i < CACHE_EVENTS; i++) {
        NamedEvent event;
        g_autofree char *name = describe_cache_event(i, &event);
        if (event.type == attr->type && event.config == attr->config)
            return g_steal_pointer(&name);
    }
    return attr->type == PERF_TYPE_RAW ? g_strdup_printf("r%llx", attr->config) : NULL;
}
