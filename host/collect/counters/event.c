#include "host/collect/counters/event.h"

#include "base/hint.h"
#include "host/collect/trace_formats.h"

#include <event-parse.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

// A period is fixed, so that a share of the samples is a share of the events. These are primes,
// which keeps them out of step with loops.
enum {
    EVERY_EVENT = 1,
    FAULT_PERIOD = 53,
    RARE_PERIOD = 100003,
    FREQUENT_PERIOD = 10000019,
};

typedef struct {
    const char *name;
    const char *alias;
    uint32_t type;
    uint64_t config;
    uint64_t period;
} NamedEvent;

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

static bool find_plain(const char *name, NamedEvent *event)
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

static bool is_word(const char *text)
{
    return text && *text && !text[strspn(text, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_-")];
}

static bool find_tracepoint(const char *system, const char *name, NamedEvent *event)
{
    const struct tep_event *format =
        is_word(system) && is_word(name) ? kernel_event(system, name) : NULL;
    if (format)
        *event = (NamedEvent){ .type = PERF_TYPE_TRACEPOINT,
                               .config = format->id,
                               .period = EVERY_EVENT };
    return format;
}

// As in perf, naming any privilege level leaves out the others, and likewise guest and host.
static bool apply_modifiers(const char *letters, struct perf_event_attr *attr)
{
    if (!*letters || letters[strspn(letters, "ukhGHIDp")])
        return false;
    if (strpbrk(letters, "ukh")) {
        attr->exclude_user = !strchr(letters, 'u');
        attr->exclude_kernel = !strchr(letters, 'k');
        attr->exclude_hv = !strchr(letters, 'h');
    }
    if (strpbrk(letters, "GH")) {
        attr->exclude_guest = !strchr(letters, 'G');
        attr->exclude_host = !strchr(letters, 'H');
    }
    attr->exclude_idle = strchr(letters, 'I') != NULL;
    attr->pinned = strchr(letters, 'D') != NULL;
    for (; *letters; letters++)
        attr->precise_ip += *letters == 'p' && attr->precise_ip < 3;
    return true;
}

// The kernel would ignore the modifier, and pass the host's events off as the guest's.
static bool check_guest_only(const char *name, const struct perf_event_attr *attr, GError **error)
{
    if (!attr->exclude_host || event_is_clock(attr) || event_is_hardware(attr))
        return true;
    g_set_error(error, EVENT_ERROR, EVENT_ERROR_MODIFIER,
                "%s: this event happens only in the host" HINT
                "leave out G; what the host does for a VM is counted as that VM's",
                name);
    return false;
}

bool event_parse(const char *name, struct perf_event_attr *attr, GError **error)
{
    g_auto(GStrv) parts = g_strsplit(*name ? name : " ", ":", 3);
    NamedEvent event;
    bool is_plain = find_plain(parts[0], &event);
    if (!is_plain && !find_tracepoint(parts[0], parts[1], &event)) {
        if (parts[1] && !kernel_event("sched", "sched_switch"))
            g_set_error(error, EVENT_ERROR, EVENT_ERROR_UNAVAILABLE,
                        "%s: tracepoints are listed in tracefs, which cannot be read" HINT
                        "run virtprof as root",
                        name);
        else
            g_set_error(error, EVENT_ERROR, EVENT_ERROR_UNKNOWN, "%s: no such event", name);
        return false;
    }
    *attr = (struct perf_event_attr){ .size = sizeof *attr,
                                      .type = event.type,
                                      .config = event.config,
                                      .sample_period = event.period };
    char **modifiers = parts + (is_plain ? 1 : 2);
    if (!*modifiers || (apply_modifiers(*modifiers, attr) && !modifiers[1]))
        return check_guest_only(name, attr, error);
    g_set_error(error, EVENT_ERROR, EVENT_ERROR_MODIFIER,
                "%s: unknown modifier" HINT
                "use u (user), k (kernel), h (hypervisor), G (guest), H (host), I, D or p",
                name);
    return false;
}

char **event_list_names(void)
{
    g_autoptr(GStrvBuilder) names = g_strv_builder_new();
    for (size_t i = 0; i < G_N_ELEMENTS(named_events); i++)
        g_strv_builder_add(names, named_events[i].name);
    for (unsigned i = 0; i < CACHE_EVENTS; i++) {
        g_autofree char *name = describe_cache_event(i, &(NamedEvent){ 0 });
        g_strv_builder_add(names, name);
    }
    g_auto(GStrv) tracepoints = kernel_list_events();
    g_strv_builder_addv(names, (const char **)tracepoints);
    return g_strv_builder_end(names);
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

bool event_is_clock(const struct perf_event_attr *attr)
{
    return attr->type == PERF_TYPE_SOFTWARE &&
           (attr->config == PERF_COUNT_SW_CPU_CLOCK || attr->config == PERF_COUNT_SW_TASK_CLOCK);
}

bool event_is_hardware(const struct perf_event_attr *attr)
{
    return attr->type != PERF_TYPE_SOFTWARE && attr->type != PERF_TYPE_TRACEPOINT;
}

bool event_check_count(const char *name, const struct perf_event_attr *attr, GError **error)
{
    if (!event_is_clock(attr) || !(attr->exclude_user || attr->exclude_kernel ||
                                   attr->exclude_guest || attr->exclude_host || attr->exclude_idle))
        return true;
    g_set_error(error, EVENT_ERROR, EVENT_ERROR_MODIFIER,
                "%s is not counted, since a clock runs on whatever its modifiers say" HINT
                "its samples obey them",
                name);
    return false;
}

int event_open(const struct perf_event_attr *attr, int cpu)
{
    return (int)syscall(SYS_perf_event_open, attr, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC);
}

bool event_try(const char *name, const struct perf_event_attr *attr, GError **error)
{
    struct perf_event_attr disabled = *attr;
    disabled.disabled = true;
    int fd = event_open(&disabled, sched_getcpu());
    if (fd < 0)
        event_fail(error, name, attr, errno);
    else
        close(fd);
    return fd >= 0;
}

static bool host_has_pmu(void)
{
    return g_file_test("/sys/bus/event_source/devices/cpu", G_FILE_TEST_EXISTS) ||
           g_file_test("/sys/bus/event_source/devices/cpu_core", G_FILE_TEST_EXISTS);
}

static const char *explain(const struct perf_event_attr *attr, int code)
{
    bool is_hardware = event_is_hardware(attr);
    if (code == EACCES || code == EPERM)
        return "no permission to watch every CPU with perf" HINT "run virtprof as root";
    if (code == EMFILE)
        return "too many open files" HINT "raise the limit with ulimit -n";
    if (code == ENOSYS)
        return "this kernel has no perf events" HINT "build it with CONFIG_PERF_EVENTS";
    if (is_hardware && !host_has_pmu())
        return "this host has no hardware counters (no PMU), as is usual inside a VM" HINT
               "use a software event such as page-faults, or a tracepoint";
    if (is_hardware && (code == ENOENT || code == EOPNOTSUPP || code == EINVAL))
        return "this CPU cannot count that" HINT "try it without modifiers, or see perf list";
    return g_strerror(code);
}

void event_fail(GError **error, const char *name, const struct perf_event_attr *attr, int code)
{
    g_set_error(error, EVENT_ERROR, EVENT_ERROR_UNAVAILABLE, "%s: %s", name, explain(attr, code));
}
