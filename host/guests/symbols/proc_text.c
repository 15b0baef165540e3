#include "host/guests/symbols/proc_text.h"

pid_t proc_text_pid(const char *text)
{
    guint64 pid = 0;
    g_ascii_string_to_unsigned(text ?: "", 10, 1, G_MAXINT32, &pid, NULL);
    return (pid_t)pid;
}

GHashTable *proc_text_children(const char *text)
{
    GHashTable *pids = g_hash_table_new(NULL, NULL);
    g_autofree char *copy = g_strdup(text);
    for (char *word, *rest = copy; rest && (word = strsep(&rest, " \n"));)
        g_hash_table_add(pids, GINT_TO_POINTER(proc_text_pid(word)));
    return pids;
}

pid_t proc_text_inner_pid(const char *text, pid_t outer_pid)
{
    const char *start = text ? strstr(text, "\nNSpid:\t") : NULL;
    if (!start)
        return outer_pid;
    g_autofree char *line = g_strndup(start, strchrnul(start + 1, '\n') - start);
    return proc_text_pid(strrchr(line, '\t') + 1);
}

char *proc_text_root_mount(const char *text)
{
    g_autofree char *copy = g_strdup(text);
    for (char *line, *rest = copy; rest && (line = strsep(&rest, "\n"));) {
        g_auto(GStrv) fields = g_strsplit(line, " ", 6);
        if (g_strv_length(fields) == 6 && g_str_equal(fields[4], "/"))
            return g_strconcat(fields[2], fields[3], NULL);
    }
    return NULL;
}

char *proc_text_summarize_modules(const char *text)
{
    g_autoptr(GRegex) uses = g_regex_new(" [-\\d]+ \\S+ [A-Z]\\w+ ", G_REGEX_RAW, 0, NULL);
    return g_regex_replace_literal(uses, text ?: "", -1, 0, " ", 0, NULL);
}
