#include "base/child.h"
#include "host/analysis/units.h"
#include "host/cli/collect_options.h"
#include "host/cli/commands.h"
#include "host/cli/destination.h"
#include "host/cli/input.h"
#include "host/cli/progress.h"

#include <glib-unix.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

// The COMMAND whose life is the recording's window.
typedef struct {
    char **argv;
    struct rlimit files; // as we got it, before the collector raised it
    Collector *collector;
    GPid pid;
    int pidfd;
    guint watch; // while it runs
} Workload;

static gboolean workload_on_exit(G_GNUC_UNUSED int fd, G_GNUC_UNUSED GIOCondition condition,
                                 void *data)
{
    Workload *workload = data;
    workload->watch = 0;
    collector_stop(workload->collector);
    return G_SOURCE_REMOVE;
}

static bool workload_start(Workload *workload, Collector *collector, GError **error)
{
    ChildCommand command = { (const char *const *)workload->argv,
                             .users_file_limit = &workload->files };
    g_autoptr(GError) fault = NULL;
    pid_t pid = child_start(&command, &fault);
    if (pid < 0) {
        g_set_error(error, fault->domain, fault->code,
                    "cannot run %s: %s" HINT "give a program that exists, after --",
                    workload->argv[0], fault->message);
        return false;
    }
    workload->pid = pid;
    collector_disown(collector, pid);
    workload->collector = collector;
    workload->pidfd = (int)syscall(SYS_pidfd_open, workload->pid, 0);
    workload->watch = g_unix_fd_add(workload->pidfd, G_IO_IN, workload_on_exit, workload);
    return true;
}

// It is reaped only now, or its CPU time would count as our children's. Its own failure is worth a
// word, but the recording is good, so it is not ours.
static void workload_end(Workload *workload)
{
    if (!workload->pid)
        return;
    g_clear_handle_id(&workload->watch, g_source_remove);
    close(workload->pidfd);
    int status;
    if (waitpid(workload->pid, &status, WNOHANG) <= 0)
        kill(workload->pid, SIGTERM);
    else if (WIFEXITED(status) && WEXITSTATUS(status))
        cli_say("%s exited with status %d", workload->argv[0], WEXITSTATUS(status));
    else if (WIFSIGNALED(status) && WTERMSIG(status) != SIGINT)
        cli_say("%s was ended by signal %d", workload->argv[0], WTERMSIG(status));
}

static Collector *begin(const CollectSettings *settings, Writer *writer, Workload *workload,
                        GError **error)
{
    getrlimit(RLIMIT_NOFILE, &workload->files);
    g_autoptr(Collector) collector = collector_new(settings, writer, error);
    if (!collector)
        return NULL;
    collector_start(collector);
    if (*workload->argv && !workload_start(workload, collector, error))
        return NULL;
    return g_steal_pointer(&collector);
}

static int record_to(const char *path, const CollectSettings *settings, int64_t duration_ns,
                     Workload *workload)
{
    g_autoptr(GError) error = NULL;
    g_autofree char *moved_to = NULL;
    g_autoptr(Writer) writer = writer_new(path, &moved_to, &error);
    if (!writer)
        return cli_fail(error);
    writer_on_warning(writer, cli_warn);

    g_autoptr(Collector) collector = begin(settings, writer, workload, &error);
    if (!collector) {
        writer_discard(writer);
        return cli_fail(error);
    }
    if (moved_to)
        cli_say("Moved the earlier %s to %s", path, moved_to);
    cli_say("Recording to %s", path);

    bool is_collected = progress_run(collector, duration_ns, &error);
    workload_end(workload);
    if (!writer_close(writer, is_collected ? &error : NULL) || !is_collected)
        return cli_fail(error);

    g_autofree char *report = input_spell_report(path, NULL);
    cli_say("Wrote %s. Read it with: %s", units_bytes((double)writer_size(writer)).text, report);
    return EXIT_SUCCESS;
}

static int record(const Command *command, int argc, char **argv)
{
    g_auto(CollectOptions) options = { 0 };
    g_autofree char *path = NULL;
    g_autofree char *duration = NULL;
    g_autofree char *note = NULL;
    const GOptionEntry entries[] = {
        { "output", 'o', 0, G_OPTION_ARG_FILENAME, &path, "Where to record (virtprof.data)",
          "FILE" },
        { "duration", 'd', 0, G_OPTION_ARG_FILENAME, &duration,
          "How long (until Ctrl-C, or until COMMAND exits)", "SECS" },
        { "note", 0, OPTION_MAY_BE_EMPTY, G_OPTION_ARG_FILENAME, &note,
          "Why, for whoever reads it later", "TEXT" },
        { 0 },
    };
    options_parse(command, &argc, argv, entries, collect_options_group(&options),
                  collect_options_targets_group(&options), guest_options_group(&options.guests),
                  NULL);

    g_autoptr(GError) error = NULL;
    int64_t duration_ns = 0;
    if (duration && !collect_options_parse_duration("-d", duration, &duration_ns, &error))
        return cli_usage(command, "%s", error->message);
    if (path && !destination_check_recording(path, &error))
        return cli_usage(command, "%s", error->message);
    options.settings.note = note && *note ? note : NULL;
    return record_to(path ?: DEFAULT_RECORDING, &options.settings, duration_ns,
                     &(Workload){ .argv = argv + 1 });
}

const Command record_command = {
    .name = "record",
    .arguments = "[-- COMMAND...]",
    .summary = "Record the whole host to a file",
    .example = "sudo virtprof record -d 30 --note 'web-01 is slow' -o slow.data",
    .runs_program = true,
    .outlives_stderr = true,
    .run = record,
};
