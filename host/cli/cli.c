#include "host/cli/cli.h"

#include "host/output/escape.h"
#include "host/recording/error.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// Warnings may come from any thread, so all that follows is done under the lock of stderr.
static bool has_progress_line;

static void clear_progress(void)
{
    if (has_progress_line)
        fputs("\r\033[K", stderr);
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
    fputs(g_string_append_c(out, '\n')->str, stderr);
    funlockfile(stderr);
}

int cli_fail(const GError *error)
{
    print_message("virtprof: ", error->message);
    return EXIT_FAILURE;
}

static char *spell_command(const Command *command)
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

    g_autofree char *spelling = spell_command(command);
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
    if (!isatty(STDERR_FILENO))
        return;
    flockfile(stderr);
    clear_progress();
    if (text) {
        // With wrapping off, a long line stays on the one that the next call clears.
        g_autofree char *escaped = escape_text(text);
        fprintf(stderr, "\033[?7l%s\033[?7h", escaped);
        has_progress_line = true;
    }
    funlockfile(stderr);
}

// GOption takes "-F 99" but not "-F99". No switch of ours is a digit, so that much is safe to
// split, unless it is the value of a long option.
static char **detach_numbers(int *argc, char **argv)
{
    GPtrArray *words = g_ptr_array_new();
    bool in_options = true;
    for (int i = 0; i < *argc; i++) {
        char *word = argv[i];
        in_options = in_options && strcmp(word, "--") != 0;
        bool is_value = i > 0 && g_str_has_prefix(argv[i - 1], "--") && !strchr(argv[i - 1], '=');
        if (in_options && !is_value && word[0] == '-' && g_ascii_isalpha(word[1]) &&
            g_ascii_isdigit(word[2])) {
            g_ptr_array_add(words, g_strndup(word, 2));
            word += 2;
        }
        g_ptr_array_add(words, word);
    }
    *argc = (int)words->len;
    g_ptr_array_add(words, NULL);
    return (char **)g_ptr_array_free(words, FALSE);
}

// GOption leaves "--" in when an argument after it starts with a dash.
static void drop_separator(int *argc, char **argv)
{
    int at = 1;
    while (at < *argc && strcmp(argv[at], "--") != 0)
        at++;
    if (at < *argc)
        memmove(argv + at, argv + at + 1, ((*argc)-- - at) * sizeof(char *));
}

static GOptionContext *context_new(const Command *command)
{
    GOptionContext *context = g_option_context_new(command->arguments);
    g_autofree char *spelling = spell_command(command);
    g_autofree char *example = g_strdup_printf("Example:\n  %s", command->example);
    g_set_prgname(spelling);
    g_option_context_set_summary(context, command->summary);
    g_option_context_set_description(context, example);
    g_option_context_set_help_enabled(context, FALSE);
    return context;
}

void cli_parse(const Command *command, int *argc, char ***argv, const GOptionEntry *entries, ...)
{
    g_autoptr(GOptionContext) context = context_new(command);
    gboolean wants_help = FALSE;
    const GOptionEntry help[] = {
        { "help", 'h', 0, G_OPTION_ARG_NONE, &wants_help, "Show this help" },
        { 0 },
    };
    if (entries)
        g_option_context_add_main_entries(context, entries, NULL);
    g_option_context_add_main_entries(context, help, NULL);

    va_list groups;
    va_start(groups, entries);
    for (GOptionGroup *group; (group = va_arg(groups, GOptionGroup *));)
        g_option_context_add_group(context, group);
    va_end(groups);

    g_autoptr(GError) error = NULL;
    *argv = detach_numbers(argc, *argv);
    bool is_parsed = g_option_context_parse(context, argc, argv, &error);
    if (wants_help) {
        g_autofree char *text = g_option_context_get_help(context, FALSE, NULL);
        fputs(text, stdout);
        exit(EXIT_SUCCESS);
    }
    if (!is_parsed)
        exit(cli_usage(command, "%s", error->message));

    drop_separator(argc, *argv);
}
