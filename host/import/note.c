#include "host/import/note.h"

#include "host/recording/error.h"

#include <stdbool.h>

struct ImportNote {
    GString *clauses;
    GString *lacks;
    GString *options;
    GString *advice;
};

ImportNote *import_note_new(void)
{
    ImportNote *note = g_new(ImportNote, 1);
    *note = (ImportNote){ g_string_new(""), g_string_new(""), g_string_new(""), g_string_new("") };
    return note;
}

void import_note_free(ImportNote *note)
{
    g_string_free(note->clauses, true);
    g_string_free(note->lacks, true);
    g_string_free(note->options, true);
    g_string_free(note->advice, true);
    g_free(note);
}

static void append_item(GString *list, const char *separator, const char *item)
{
    if (*item)
        g_string_append_printf(list, "%s%s", list->len ? separator : "", item);
}

void import_note_say(ImportNote *note, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *clause = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    append_item(note->clauses, ". It ", clause);
}

void import_note_lack(ImportNote *note, const char *what)
{
    append_item(note->lacks, ", ", what);
}

void import_note_add_options(ImportNote *note, const char *options)
{
    append_item(note->options, " ", options);
}

void import_note_advise(ImportNote *note, const char *advice)
{
    append_item(note->advice, "; ", advice);
}

char *import_note_text(const ImportNote *note)
{
    g_autoptr(GString) facts = g_string_new(note->clauses->str);
    g_autoptr(GString) hint = g_string_new("");
    if (note->lacks->len)
        g_string_append_printf(facts, "%slacks %s", facts->len ? ". It " : "", note->lacks->str);
    if (note->options->len)
        g_string_printf(hint, "perf record %s", note->options->str);
    append_item(hint, "; ", note->advice->str);
    if (!facts->len)
        return NULL;
    return g_strconcat("the file ", facts->str, hint->len ? HINT "try " : "", hint->str, NULL);
}
