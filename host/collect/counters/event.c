#include "host/collect/counters/event.h"

#include "base/hint.h"
#include "host/collect/trace_formats.h"
#include "host/resolve/event_names.h"

#include <event-parse.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

static bool is_word(const char *text)
{
    return text && *text && !text[strspn(text, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_-")];
}

static bool find_tracepoint(const char *system, const char *name, NamedEvent *event)
{
    const struct tep_event *format =
        is_word(system) && is_word(name) ? kernel_event(system, name) : NULL;
    if (format)
        *event = (NamedEvent){ .type = PERF_TYPE_TRACEPOINT, .config = format->id, .period = 1 };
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
    bool is_plain = event_find_named(parts[0], &event);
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
    event_add_names(names);
    g_auto(GStrv) tracepoints = kernel_list_events();
    g_strv_builder_addv(names, (const char **)tracepoints);
    return g_strv_builder_end(names);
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
