#include "host/cli/options.h"

#include "host/analysis/nearest.h"
#include "host/cli/perf_habits.h"
#include "host/recording/error.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct OptionGroup {
    const char *title;
    GArray *entries; // ends with an empty one
    void *data;
    OptionCheck *check;
    const char **given;
};

typedef struct {
    const Command *command;
    GPtrArray *groups;
    char **rest;      // the words that are still to be read
    GHashTable *seen; // of entries
    void *data;       // of the group that has the entry found last
    GError *error;
} Scanner;

OptionGroup *option_group_new(const char *title, const GOptionEntry *entries, void *data)
{
    OptionGroup *group = g_new(OptionGroup, 1);
    *group = (OptionGroup){ title, g_array_new(true, false, sizeof(GOptionEntry)), data };
    for (const GOptionEntry *entry = entries; entry && entry->long_name; entry++)
        g_array_append_val(group->entries, *entry);
    return group;
}

static void option_group_free(void *data)
{
    OptionGroup *group = data;
    g_array_unref(group->entries);
    g_free(group);
}

void option_group_set_check(OptionGroup *group, OptionCheck *check)
{
    group->check = check;
}

OptionGroup *option_group_watch(OptionGroup *group, const char **given)
{
    group->given = given;
    return group;
}

bool options_refuse(GError **error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_propagate_error(
        error, g_error_new_valist(G_OPTION_ERROR, G_OPTION_ERROR_BAD_VALUE, format, arguments));
    va_end(arguments);
    return false;
}

static const GOptionEntry *entries_of(const OptionGroup *group)
{
    return &g_array_index(group->entries, GOptionEntry, 0);
}

static void refuse_unknown(Scanner *scanner, const char *option)
{
    const char *habit = perf_habit_option(scanner->command->name, option);
    if (habit) {
        options_refuse(&scanner->error, "%s: no such option, though perf has it" HINT "%s", option,
                       habit);
        return;
    }
    g_autoptr(GPtrArray) names = g_ptr_array_new_null_terminated(1, g_free, true);
    for (unsigned i = 0; i < scanner->groups->len; i++)
        for (const GOptionEntry *entry = entries_of(scanner->groups->pdata[i]); entry->long_name;
             entry++)
            if (!(entry->flags & G_OPTION_FLAG_HIDDEN))
                g_ptr_array_add(names, g_strconcat("--", entry->long_name, NULL));
    g_autofree char *hint =
        option[1] == '-' ? nearest_guess(option, (const char *const *)names->pdata) : NULL;
    options_refuse(&scanner->error, "%s: no such option%s%s", option, hint ? HINT : "", hint ?: "");
}

// OPTION is "--name" or "-n".
static const GOptionEntry *find_entry(Scanner *scanner, const char *option)
{
    for (unsigned i = 0; i < scanner->groups->len; i++) {
        const OptionGroup *group = scanner->groups->pdata[i];
        for (const GOptionEntry *entry = entries_of(group); entry->long_name; entry++) {
            if (option[1] == '-' ? !g_str_equal(option + 2, entry->long_name)
                                 : option[1] != entry->short_name)
                continue;
            if (group->given)
                *group->given = entry->long_name;
            scanner->data = group->data;
            return entry;
        }
    }
    refuse_unknown(scanner, option);
    return NULL;
}

static bool may_repeat(const GOptionEntry *entry)
{
    return entry->flags & OPTION_REPEATS || entry->arg == G_OPTION_ARG_NONE ||
           entry->arg == G_OPTION_ARG_FILENAME_ARRAY;
}

static void store_number(Scanner *scanner, int *target, const char *option, const char *value)
{
    char *end;
    int64_t number = g_ascii_strtoll(value, &end, 0);
    *target = (int)number;
    if (*end)
        options_refuse(&scanner->error, "Cannot parse integer value \u201c%s\u201d for %s", value,
                       option);
    else if (*target != number)
        options_refuse(&scanner->error, "Integer value \u201c%s\u201d for %s out of range", value,
                       option);
}

void options_append_text(char ***list, const char *text)
{
    unsigned count = *list ? g_strv_length(*list) : 0;
    *list = g_renew(char *, *list, count + 2);
    (*list)[count] = g_strdup(text);
    (*list)[count + 1] = NULL;
}

static void store(Scanner *scanner, const GOptionEntry *entry, const char *option,
                  const char *value)
{
    if (entry->arg == G_OPTION_ARG_NONE)
        *(gboolean *)entry->arg_data = true;
    else if (entry->arg == G_OPTION_ARG_INT)
        store_number(scanner, entry->arg_data, option, value);
    else if (entry->arg == G_OPTION_ARG_FILENAME)
        *(char **)entry->arg_data = g_strdup(value);
    else if (entry->arg == G_OPTION_ARG_FILENAME_ARRAY)
        options_append_text(entry->arg_data, value);
    else
        ((GOptionArgFunc)entry->arg_data)(option, value, scanner->data, &scanner->error);
}

// VALUE is what came in the same word as OPTION, if anything did.
static void take(Scanner *scanner, const GOptionEntry *entry, const char *option, const char *value)
{
    bool is_optional = entry->flags & G_OPTION_FLAG_OPTIONAL_ARG;
    bool needs_value = entry->arg != G_OPTION_ARG_NONE && !is_optional;
    if (needs_value && !value && *scanner->rest)
        value = *scanner->rest++;

    if (!g_hash_table_add(scanner->seen, (void *)entry) && !may_repeat(entry))
        options_refuse(&scanner->error, "%s is given twice" HINT "it takes one value", option);
    else if (needs_value && !value)
        options_refuse(&scanner->error, "%s needs a value: %s", option, entry->arg_description);
    else if (entry->arg == G_OPTION_ARG_NONE && value)
        options_refuse(&scanner->error, "%s takes no value", option);
    else if (value && !*value && !(entry->flags & OPTION_MAY_BE_EMPTY))
        options_refuse(&scanner->error, "%s is given an empty value", option);
    else
        store(scanner, entry, option, value);
}

static void scan_long(Scanner *scanner, const char *word)
{
    const char *equals = strchrnul(word, '=');
    g_autofree char *option = g_strndup(word, equals - word);
    const GOptionEntry *entry = find_entry(scanner, option);
    if (entry)
        take(scanner, entry, option, *equals ? equals + 1 : NULL);
}

// Switches may share a word, and the last may be an option with its value.
static void scan_short(Scanner *scanner, const char *word)
{
    for (const char *letter = word + 1; *letter && !scanner->error; letter++) {
        const char option[] = { '-', *letter, '\0' };
        const GOptionEntry *entry = find_entry(scanner, option);
        if (!entry)
            return;
        bool is_switch = entry->arg == G_OPTION_ARG_NONE;
        take(scanner, entry, option, !is_switch && letter[1] ? letter + 1 : NULL);
        if (!is_switch)
            return;
    }
}

// Moves the operands to the front of ARGV, and returns its new length.
static int scan(Scanner *scanner, char **argv)
{
    int argc = 1;
    bool in_options = true;
    for (scanner->rest = argv + 1; *scanner->rest && !scanner->error;) {
        char *word = *scanner->rest++;
        if (!in_options || word[0] != '-' || !word[1]) {
            argv[argc++] = word;
            in_options &= !scanner->command->runs_program;
        } else if (g_str_equal(word, "--")) {
            in_options = false;
        } else if (word[1] == '-') {
            scan_long(scanner, word);
        } else {
            scan_short(scanner, word);
        }
    }
    argv[argc] = NULL;
    return argc;
}

static void print_help(const Command *command, const GPtrArray *groups)
{
    g_autoptr(GOptionContext) context = g_option_context_new(command->arguments);
    g_autofree char *spelling = command_spell(command);
    g_autofree char *example = g_strdup_printf("Example:\n  %s", command->example);
    g_set_prgname(spelling);
    g_option_context_set_summary(context, command->summary);
    g_option_context_set_description(context, example);
    g_option_context_set_help_enabled(context, FALSE);
    for (unsigned i = 0; i < groups->len; i++) {
        const OptionGroup *ours = groups->pdata[i];
        GOptionGroup *group = g_option_group_new(ours->title, ours->title, "", NULL, NULL);
        g_option_group_add_entries(group, entries_of(ours));
        g_option_context_add_group(context, group);
    }
    g_autofree char *laid_out = g_option_context_get_help(context, FALSE, NULL);
    g_autoptr(GString) text = g_string_new(laid_out);
    g_string_replace(text, "=[", "[=", 0); // of an optional value
    g_string_replace(text, "\u2026", "...", 0);
    fputs(text->str, stdout);
}

// The words that gave -i have left room for its value.
static void put_first(int *argc, char **argv, char *operand)
{
    memmove(argv + 2, argv + 1, (*argc)++ * sizeof *argv);
    argv[1] = operand;
}

void options_parse(const Command *command, int *argc, char **argv, const GOptionEntry *entries, ...)
{
    gboolean wants_help = FALSE;
    GOptionEntry help = { "help", 'h', 0, G_OPTION_ARG_NONE, &wants_help, "Show this help" };
    OptionGroup *own = option_group_new("Options:", entries, NULL);
    char *input = NULL;
    GOptionEntry as_in_perf = {
        "input", 'i', 0, G_OPTION_ARG_FILENAME, &input, "Another way to name the file", "FILE"
    };
    if (g_str_has_prefix(command->arguments, "[FILE"))
        g_array_append_val(own->entries, as_in_perf);
    g_array_append_val(own->entries, help);

    g_autoptr(GPtrArray) groups = g_ptr_array_new_with_free_func(option_group_free);
    va_list others;
    va_start(others, entries);
    for (OptionGroup *group = own; group; group = va_arg(others, OptionGroup *))
        g_ptr_array_add(groups, group);
    va_end(others);

    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    Scanner scanner = { command, groups, .seen = seen };
    *argc = scan(&scanner, argv);
    if (input)
        put_first(argc, argv, input);
    for (unsigned i = 0; i < groups->len && !scanner.error; i++) {
        const OptionGroup *group = groups->pdata[i];
        if (group->check)
            group->check(group->data, &scanner.error);
    }
    if (scanner.error)
        exit(cli_usage(command, "%s", scanner.error->message));
    if (wants_help) {
        print_help(command, groups);
        exit(cli_finish(EXIT_SUCCESS));
    }
}

void options_append_value(GString *description, const char *value, const char *meaning)
{
    g_string_append_printf(description, "\n      %-12s%s", value, meaning);
}
