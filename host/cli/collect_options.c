#include "host/cli/collect_options.h"

#include "host/analysis/nearest.h"
#include "host/cli/cli.h"
#include "host/cli/debuginfod_option.h"
#include "host/collect/collector.h"
#include "host/collect/counters/event.h"
#include "host/collect/counters/shared.h"
#include "mapping/kernel_file.h"

#include <errno.h>
#include <perf/cpumap.h>
#include <signal.h>
#include <string.h>

enum {
    DEFAULT_SAMPLE_HZ = 99,
    MAX_SAMPLE_HZ = 10000,
};

#define MAX_SECONDS (366 * 24 * 3600.0)

static gboolean take_frequency(const char *option, const char *text, void *data, GError **error)
{
    guint64 hz;
    if (!g_ascii_string_to_unsigned(text, 10, 0, MAX_SAMPLE_HZ, &hz, NULL))
        return options_refuse(error, "%s takes a whole number from 0 to %d, not '%s'", option,
                              MAX_SAMPLE_HZ, text);
    ((CollectSettings *)data)->sample_hz = (int)hz;
    return true;
}

static gboolean take_call_graph(const char *option, const char *text, void *data, GError **error)
{
    static const char *const names[] = {
        [CALL_GRAPH_AUTO] = "auto", [CALL_GRAPH_FP] = "fp", [CALL_GRAPH_DWARF] = "dwarf"
    };
    for (CallGraph each = 0; each < G_N_ELEMENTS(names); each++) {
        if (g_str_equal(text, names[each])) {
            ((CollectSettings *)data)->call_graph = each;
            return true;
        }
    }
    return options_refuse(error, "%s takes auto, fp or dwarf, not '%s'", option, text);
}

static gboolean take_period(const char *option, const char *text, void *data, GError **error)
{
    CollectSettings *settings = data;
    if (g_ascii_string_to_unsigned(text, 10, 1, INT64_MAX, &settings->sample_period, NULL))
        return true;
    return options_refuse(error, "%s takes a whole number from 1, not '%s'", option, text);
}

// The highest CPU of a list such as "0-3,8", or -1 if it is no such list.
static int find_last_cpu(const char *list)
{
    // libperf would take octal and a tail of junk, and spend hours on a long range.
    if (!g_regex_match_simple("^((0|[1-9][0-9]{0,3})([-,](?=[0-9])|\\z))+\\z", list, 0, 0))
        return -1;
    struct perf_cpu_map *cpus = perf_cpu_map__new(list);
    int last = cpus ? perf_cpu_map__max(cpus).cpu : -1;
    perf_cpu_map__put(cpus);
    return last;
}

static gboolean take_cpus(const char *option, const char *text, void *data, GError **error)
{
    g_autofree char *possible =
        kernel_file_read(NULL, "/sys/devices/system/cpu/possible") ?: g_strdup("0");
    g_strstrip(possible);
    const char *list = g_str_equal(text, "all") ? possible : text;
    int last = find_last_cpu(list);
    if (last < 0)
        return options_refuse(error,
                              "%s takes all, or a list such as 0-3,8 with each CPU once; not '%s'",
                              option, text);
    if (last > find_last_cpu(possible))
        return options_refuse(error, "%s: there is no CPU %d" HINT "this host has %s", option, last,
                              possible);
    CollectSettings *settings = data;
    g_free(settings->sample_cpus);
    settings->sample_cpus = g_strdup(list);
    return true;
}

// An event that this host cannot count is no mistake of usage. It gets a warning later.
static bool check_event(const char *name, GError **error)
{
    g_autoptr(GError) fault = NULL;
    if (event_parse(name, &(struct perf_event_attr){ 0 }, &fault) ||
        fault->code == EVENT_ERROR_UNAVAILABLE)
        return true;
    g_autofree char *hint = NULL;
    if (fault->code == EVENT_ERROR_UNKNOWN) {
        g_auto(GStrv) known = event_list_names();
        hint = nearest_hint(name, (const char *const *)known, "events");
    }
    return options_refuse(error, "%s%s%s", fault->message, hint ? HINT : "", hint ? hint : "");
}

static gboolean take_events(const char *option, const char *text, void *data, GError **error)
{
    CollectSettings *settings = data;
    g_auto(GStrv) names = g_strsplit(text, ",", -1);
    for (char **name = names; *name; name++) {
        if (!check_event(*name, error))
            return false;
        if (!settings->events || !g_strv_contains((const char *const *)settings->events, *name))
            options_append_text(&settings->events, *name);
    }
    if (g_strv_length(settings->events) <= MAX_EVENTS)
        return true;
    return options_refuse(error, "%s takes from 1 to %d events", option, MAX_EVENTS);
}

static gboolean take_without(const char *option, const char *text, void *data, GError **error)
{
    CollectSettings *settings = data;
    g_auto(GStrv) known = collector_optional_sources();
    g_auto(GStrv) names = g_strsplit(text, ",", -1);
    for (char **name = names; *name; name++) {
        options_append_text(&settings->without, *name);
        if (g_strv_contains((const char *const *)known, *name))
            continue;
        g_autofree char *hint = nearest_hint(*name, (const char *const *)known, "sources");
        return options_refuse(error, "%s: there is no source '%s' to leave out" HINT "%s", option,
                              *name, hint);
    }

    return true;
}

static bool check_settings(void *data, GError **error)
{
    const CollectSettings *settings = data;
    if (!settings->sample_period || settings->events)
        return true;
    return options_refuse(error, "-c needs an event to count" HINT
                                 "add -e EVENT, or set the clock's rate with -F");
}

OptionGroup *collect_options_group(CollectOptions *options)
{
    CollectSettings *settings = &options->settings;
    settings->interval_ns = NS_PER_S;
    settings->sample_hz = DEFAULT_SAMPLE_HZ;
    settings->guests = &options->guests;
    settings->show_progress = cli_progress;

    const GOptionEntry entries[] = {
        { "frequency", 'F', 0, G_OPTION_ARG_CALLBACK, take_frequency,
          "Samples a second on each CPU (99); 0 for none", "HZ" },
        { "cpu", 'C', 0, G_OPTION_ARG_CALLBACK, take_cpus,
          "Sample only these CPUs, or all (all but nohz_full); totals cover every CPU", "CPUS" },
        { "event", 'e', OPTION_REPEATS, G_OPTION_ARG_CALLBACK, take_events,
          "Count events by tenant, named as for perf; the first drives the samples", "EVENT,..." },
        { "count", 'c', 0, G_OPTION_ARG_CALLBACK, take_period,
          "With -e, take a sample for every COUNT events", "COUNT" },
        { "call-graph", 0, 0, G_OPTION_ARG_CALLBACK, take_call_graph,
          "Find callers by unwinding (auto), by frame pointers alone, or at any cost",
          "auto|fp|dwarf" },
        { "debug-dir", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &settings->debug_dirs,
          "Look for debug files in this folder of the host too", "DIR" },
        debuginfod_option(true),
        { "without", 0, OPTION_REPEATS, G_OPTION_ARG_CALLBACK, take_without,
          "Leave out sources, such as disks or nets, or all use of bpf", "NAME,..." },
        { 0 },
    };
    OptionGroup *group = option_group_new("Collecting:", entries, settings);
    option_group_set_check(group, check_settings);
    return group;
}

static gboolean take_pids(const char *option, const char *text, void *data, GError **error)
{
    g_auto(GStrv) pids = g_strsplit(text, ",", -1);
    for (char **pid = pids; *pid; pid++) {
        guint64 number;
        if (!g_ascii_string_to_unsigned(*pid, 10, 1, INT32_MAX, &number, NULL))
            return options_refuse(error, "%s takes PIDs such as 812,4410, not '%s'", option, text);
        if (kill((pid_t)number, 0) != 0 && errno == ESRCH)
            return options_refuse(
                error, "%s: there is no process %s" HINT "give its PID on the host", option, *pid);
        options_append_text(&((CollectSettings *)data)->sample_pids, *pid);
    }
    return true;
}

OptionGroup *collect_options_targets_group(CollectOptions *options)
{
    static gboolean is_default;
    const GOptionEntry entries[] = {
        { "pid", 'p', OPTION_REPEATS, G_OPTION_ARG_CALLBACK, take_pids,
          "Sample only these processes and their new children; totals cover all", "PID,..." },
        { "tenant", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &options->settings.sample_tenants,
          "Sample only the tenants that match; totals cover all", "GLOB" },
        { "all-cpus", 'a', 0, G_OPTION_ARG_NONE, &is_default,
          "Record the whole host, as it always does (for perf's users)" },
        { "callers", 'g', 0, G_OPTION_ARG_NONE, &is_default,
          "Record call stacks, as it always does (for perf's users)" },
        { 0 },
    };
    return option_group_new("What to sample:", entries, &options->settings);
}

void collect_options_clear(CollectOptions *options)
{
    g_free(options->settings.sample_cpus);
    g_strfreev(options->settings.sample_pids);
    g_strfreev(options->settings.sample_tenants);
    g_strfreev(options->settings.events);
    g_strfreev(options->settings.without);
    g_strfreev(options->settings.debug_dirs);
    guest_options_clear(&options->guests);
}

bool collect_options_parse_duration(const char *option, const char *text, int64_t *duration_ns,
                                    GError **error)
{
    static const struct {
        const char *suffix;
        double seconds;
    } units[] = { { "", 1 }, { "s", 1 }, { "m", 60 }, { "h", 3600 } };

    char *suffix;
    double number = g_ascii_strtod(text, &suffix);
    for (size_t i = 0; i < G_N_ELEMENTS(units); i++) {
        double seconds = number * units[i].seconds;
        if (strcmp(suffix, units[i].suffix) == 0 && seconds >= 0.001 && seconds <= MAX_SECONDS) {
            *duration_ns = (int64_t)(seconds * 1e9);
            return true;
        }
    }
    return options_refuse(
        error, "%s takes a time such as 2.5, 90s, 10m or 1h, up to a year; not '%s'", option, text);
}
