#include "host/analysis/nearest.h"
#include "host/children.h"
#include "host/cli/commands.h"
#include "host/cli/error_stream.h"
#include "host/recording/error.h"

#include <fcntl.h>
#include <locale.h>
#include <string.h>
#include <unistd.h>

static int refuse_command(const char *name)
{
    if (g_file_test(name, G_FILE_TEST_IS_REGULAR))
        return cli_usage(&default_command,
                         "%s is a file, not a command" HINT "read it with: virtprof report %s",
                         name, name);
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    for (const Command *const *command = all_commands; *command; command++)
        g_ptr_array_add(names, (char *)(*command)->name);
    g_ptr_array_add(names, NULL);
    g_autofree char *hint = nearest_hint(name, (const char *const *)names->pdata, "commands");
    return cli_usage(&default_command, "there is no command '%s'" HINT "%s", name, hint);
}

static int run(int argc, char **argv)
{
    if (argc < 2 || argv[1][0] == '-')
        return default_command.run(&default_command, argc, argv);

    // "help [COMMAND]" is "[COMMAND] --help".
    if (strcmp(argv[1], "help") == 0)
        return argc > 2 && strcmp(argv[2], "help") != 0
                   ? run(3, (char *[]){ argv[0], argv[2], "--help", NULL })
                   : run(2, (char *[]){ argv[0], "--help", NULL });

    for (const Command *const *command = all_commands; *command; command++) {
        if (strcmp(argv[1], (*command)->name) != 0)
            continue;
        if ((*command)->outlives_stderr)
            error_stream_detach();
        return (*command)->run(*command, argc - 1, argv + 1);
    }
    return refuse_command(argv[1]);
}

// A file of ours that got one of these numbers would have messages written into it. The stand-ins
// are open the wrong way round, so using them still fails.
static void fill_standard_descriptors(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0)
            open("/dev/null", fd == STDIN_FILENO ? O_WRONLY : O_RDONLY);
}

int main(int argc, char **argv)
{
    fill_standard_descriptors();
    children_run_if_named(argc, argv);
    // Only the character set: numbers and messages stay the same for scripts.
    setlocale(LC_CTYPE, "");

    return cli_finish(run(argc, argv));
}
