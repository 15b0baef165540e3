#include "host/guests/access/access_options.h"

#include "host/recording/error.h"

#include <fnmatch.h>
#include <string.h>

static void login_free(void *data)
{
    GuestLogin *login = data;
    g_free(login->glob);
    g_free(login->user);
    g_free(login->host);
    g_free(login);
}

static void path_free(void *data)
{
    GuestPath *path = data;
    g_free(path->name);
    g_free(path->path);
    g_free(path);
}

void guest_options_clear(GuestOptions *options)
{
    g_slist_free_full(options->logins, login_free);
    g_slist_free_full(options->roots, path_free);
    g_slist_free_full(options->serials, path_free);
    g_slist_free_full(options->memory, g_free);
    g_free(options->mount);
    g_free(options->kallsyms);
    g_free(options->modules);
    g_free(options->vmlinux);
    *options = (GuestOptions){ 0 };
}

// NULL where the group took no part in the match.
static char *fetch(const GMatchInfo *match, const char *group)
{
    g_autofree char *text = g_match_info_fetch_named(match, group);
    return text && *text ? g_steal_pointer(&text) : NULL;
}

static bool refuse_repeat(const char *name, GError **error)
{
    g_set_error(error, GUEST_ERROR, 0, "'%s' is given twice" HINT "keep the one that you mean",
                name);
    return false;
}

bool guest_options_add_login(GuestOptions *options, const char *text, GError **error)
{
    // Neither user nor host may start with a dash, which ssh would take for an option.
    g_autoptr(GRegex) syntax = g_regex_new(
        "^(?<glob>.+)=(?<user>\\w[\\w.$-]*)"
        "(@((?<host>\\w[\\w.-]*)|\\[(?<host>[\\w:][\\w:.%-]*)\\])(:(?<port>\\d+))?)?\\z",
        G_REGEX_DUPNAMES | G_REGEX_RAW, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    bool is_valid = g_regex_match(syntax, text, 0, &match);
    g_autofree char *digits = is_valid ? fetch(match, "port") : NULL;
    guint64 port = 0;
    if (!is_valid || (digits && !g_ascii_string_to_unsigned(digits, 10, 1, 65535, &port, NULL))) {
        g_set_error(error, GUEST_ERROR, 0,
                    "'%s' is not GLOB=USER[@HOST[:PORT]]" HINT
                    "as in '*=root', 'web=admin@10.0.0.7:2222' or 'db=root@[fd00::7]'",
                    text);
        return false;
    }
    g_autofree char *glob = fetch(match, "glob");
    const GuestLogin *earlier = guest_options_find_login(options, glob);
    if (earlier && g_str_equal(earlier->glob, glob))
        return refuse_repeat(glob, error);
    GuestLogin login = { g_steal_pointer(&glob), fetch(match, "user"), fetch(match, "host"), port };
    options->logins = g_slist_append(options->logins, g_memdup2(&login, sizeof login));
    return true;
}

bool guest_paths_add(GSList **paths, const char *text, GError **error)
{
    // A guest's name may hold an equals sign too, so one before an absolute path goes first.
    const char *equals = strstr(text, "=/") ?: strchr(text, '=');
    if (!equals || equals == text || !equals[1]) {
        g_set_error(error, GUEST_ERROR, 0,
                    "'%s' is not NAME=PATH" HINT "`virtprof list` shows the names", text);
        return false;
    }
    g_autofree char *name = g_strndup(text, equals - text);
    if (guest_paths_find(*paths, name))
        return refuse_repeat(name, error);
    GuestPath path = { g_steal_pointer(&name), g_canonicalize_filename(equals + 1, NULL) };
    *paths = g_slist_append(*paths, g_memdup2(&path, sizeof path));
    return true;
}

const char *guest_paths_find(const GSList *paths, const char *name)
{
    for (; paths; paths = paths->next) {
        const GuestPath *path = paths->data;
        if (g_str_equal(path->name, name))
            return path->path;
    }
    return NULL;
}

bool guest_glob_matches(const char *glob, const char *name)
{
    return g_str_equal(glob, name) || fnmatch(glob, name, 0) == 0;
}

bool guest_options_give_copies(const GuestOptions *options)
{
    return options && (options->kallsyms || options->modules || options->vmlinux);
}

bool guest_options_give_files(const GuestOptions *options)
{
    return guest_options_give_copies(options) ||
           (options && (options->logins || options->roots || options->mount));
}

bool guest_options_want_memory(const GuestOptions *options, const char *name)
{
    for (const GSList *glob = options ? options->memory : NULL; glob; glob = glob->next)
        if (guest_glob_matches(glob->data, name))
            return true;
    return false;
}

const GuestLogin *guest_options_find_login(const GuestOptions *options, const char *name)
{
    const GuestLogin *found = NULL;
    for (const GSList *item = options ? options->logins : NULL; item; item = item->next) {
        const GuestLogin *login = item->data;
        if (g_str_equal(login->glob, name))
            return login;
        if (!found && guest_glob_matches(login->glob, name))
            found = login;
    }
    return found;
}
