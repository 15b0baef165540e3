#include "host/cli/cli.h"

#include "host/cli/error_stream.h"
#include "host/output/escape.h"
#include "host/recording/error.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// Warnings may come from any thread, so all that follows is done under the lock of stderr.
static bool has_progress_line;

static void clear_progress(void)
{
    if (has_progress_line)
        error_stream_write("\r\033[K");
    has_progress_line = false;
}

static void print_message(const char *prefix, const char *message)
{
    const char *hint = g_strrstr(message, HINT);
    g_autofree char *cause = g_strndup(message, hint ? (size_t)(hint - message) : strlen(message));
    g_autoptr(GString) out = g_string_new(prefix);
    escape_append(out, cause);
    if (hint)
        escape_append(g_string_append(out, HINT), hint + strlen(HINT));

    flockfile(stderr);
    clear_progress();
    error_stream_write(g_string_append_c(out, '\n')->str);
    funlockfile(stderr);
}

int cli_fail(const GError *error)
{
    print_message("virtprof: ", error->message);
    return EXIT_FAILURE;
}

char *command_spell(const Command *command)
{
    return *command->name ? g_strconcat("virtprof ", command->name, NULL) : g_strdup("virtprof");
}

int cli_usage(const Command *command, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autoptr(GString) message = g_string_new(NULL);
    g_string_append_vprintf(message, format, arguments);
    va_end(arguments);

    g_autofree char *spelling = command_spell(command);
    if (!strstr(message->str, HINT))
        g_string_append_printf(message, HINT "see '%s --help'", spelling);
    print_message("virtprof: ", message->str);
    return EXIT_USAGE;
}

void cli_warn(const char *text)
{
    print_message("warning: ", text);
}

void cli_say(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    print_message("", text);
}

void cli_progress(const char *text)
{
    if (!isatty(STDERR_FILENO) || (text && error_stream_is_behind()))
        return;
    flockfile(stderr);
    clear_progress();
    if (text) {
        // With wrapping off, a long line stays on the one that the next call clears.
        g_autofree char *escaped = escape_text(text);
        g_autofree char *line = g_strdup_printf("\033[?7l%s\033[?7h", escaped);
        error_stream_write(line);
        has_progress_line = true;
    }
    funlockfile(stderr);
}

int cli_finish(int status)
{
    if (fflush(stdout) == 0 && !ferror(stdout))
        return status;
    if (status == EXIT_SUCCESS)
        cli_say("virtprof: cannot write the output: %s", g_strerror(errno));
    return EXIT_FAILURE;
}
