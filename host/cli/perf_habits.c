#include "host/cli/perf_habits.h"

#include <glib.h>
#include <stdbool.h>

#define READERS "report top export diff sql"

typedef struct {
    const char *commands;
    const char *options;
    const char *hint;
} Habit;

// The first that fits is taken.
static const Habit habits[] = {
    { "report diff top", "-s", "use --sort COLUMN" },
    { "report diff", "--stdio --tui --gtk --stdio2", "leave it out: the output is plain text" },
    { "top", "--stdio", "use -b" },
    { "report", "-g -G --call-graph --inverted",
      "use --view callers, and add --function NAME for the callers of one" },
    { "top", "-g -G", "stacks are always taken: open a tenant and press c for its call tree" },
    { "report top", "--children", "--view functions --sort inclusive_samples counts callees in" },
    { "report top", "--no-children", "--view functions is sorted by its own samples already" },
    { "report", "-n --show-nr-samples", "--view functions has the column self_samples" },
    { "report", "-T --threads", "use --view threads" },
    { "report", "--tasks", "use --view processes" },
    { "report", "--stats", "use --view quality" },
    { "report", "--header --header-only -I --show-info", "use virtprof sql 'SELECT * FROM meta'" },
    { "report diff", "-t --field-separator", "use --format csv" },
    { "report diff", "-F --fields",
      "choose columns with virtprof sql 'SELECT ... FROM functions'" },
    { "report diff top", "--percent-limit -E --entries", "use --limit N" },
    { "report diff", "-c", "use --process GLOB" },
    { READERS, "--comm --comms", "use --process GLOB" },
    { READERS, "-p --pid --tid",
      "use --process GLOB or --tenant GLOB; report --view threads has each thread" },
    { READERS, "-S --symbols --symbol-filter --parent", "use report --function NAME" },
    { "report diff export", "-d --dsos",
      "use virtprof sql \"SELECT * FROM functions WHERE module = 'NAME'\"" },
    { "report", "-C --cpu", "samples keep no CPU: use --view cpus, or record with -C" },
    { READERS, "--time", "use --from TIME and --to TIME" },
    { READERS, "--cgroup --cgroups", "use --tenant GLOB" },
    { READERS, "-f --force", "leave it out: any recording that you can read will do" },
    { "report", "--inline", "leave it out: inlined functions are always shown" },
    { "report export", "--guestkallsyms --guestmount --guestvmlinux",
      "give guests' symbols to virtprof symbolize or virtprof import" },
    { "report export", "-k --vmlinux --kallsyms --symfs",
      "name code with virtprof symbolize --debug-dir DIR" },
    { "top", "-a --all-cpus", "leave it out: all CPUs are watched" },
    { "top", "-z --zero", "leave it out: each refresh starts from zero" },
    { "record top serve", "--freq", "use -F HZ" },
    { "record", "-G --cgroup", "use --tenant GLOB" },
    { "record", "-t --tid", "use -p PID, for the thread's whole process" },
    { "record", "-u --uid", "use -p PID or --tenant GLOB" },
    { "record", "-s --stat", "leave it out: report --view threads has each thread's time" },
    { "record", "-T --timestamp --sample-cpu --all-cgroups --namespaces",
      "leave it out: each sample has its interval and its tenant" },
    { "record", "-z --compression-level", "leave it out: samples are stored as sums" },
    { "record", "-m --mmap-pages", "leave it out: the buffers are sized to the rate" },
    { "record", "-D --delay", "record from the start, and report with --from TIME" },
    { "record", "--off-cpu", "leave it out: report --view blocked and --view stalls have that" },
    { "record", "--switch-events", "leave it out: report --view steal has who waited for whom" },
    { "record", "--overwrite --switch-output -S --snapshot",
      "virtprof serve --dir DIR keeps a rolling recording" },
    { "record top", "--guest --host", "leave it out: guests and the host are both sampled" },
};

static bool lists(const char *words, const char *word)
{
    g_auto(GStrv) listed = g_strsplit(words, " ", -1);
    return g_strv_contains((const char *const *)listed, word);
}

const char *perf_habit_option(const char *command, const char *option)
{
    for (const Habit *habit = habits; habit < habits + G_N_ELEMENTS(habits); habit++)
        if (lists(habit->commands, command) && lists(habit->options, option))
            return habit->hint;
    return NULL;
}

const char *perf_habit_column(const char *key)
{
    static const char *const columns[][2] = {
        { "comm", "process" },
        { "dso", "module" },
        { "sym symbol", "function" },
        { "cgroup", "tenant" },
        { "tid", "host_tid" },
        { "overhead", "self_samples" },
        { "overhead_children", "inclusive_samples" },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(columns); i++)
        if (lists(columns[i][0], key))
            return columns[i][1];
    return NULL;
}
