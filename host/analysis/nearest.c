#include "host/analysis/nearest.h"

#include <glib.h>
#include <stdbool.h>
#include <string.h>

enum {
    MAX_COMPARED = 64,
    MAX_SUGGESTED = 3,
    MAX_LISTED = 16
};

// The edits that turn A into B, where a swap of neighbours is one edit and case is free.
static size_t edit_distance(const char *a, const char *b)
{
    size_t rows = strnlen(a, MAX_COMPARED), columns = strnlen(b, MAX_COMPARED);
    guint8 cost[MAX_COMPARED + 1][MAX_COMPARED + 1];
    for (size_t i = 0; i <= rows; i++) {
        for (size_t j = 0; j <= columns; j++) {
            if (i == 0 || j == 0) {
                cost[i][j] = i + j;
                continue;
            }
            int differs = g_ascii_tolower(a[i - 1]) != g_ascii_tolower(b[j - 1]);
            int best = MIN(cost[i - 1][j - 1] + differs, MIN(cost[i - 1][j], cost[i][j - 1]) + 1);
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                best = MIN(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = best;
        }
    }
    return cost[rows][columns];
}

static GPtrArray *find_nearest(const char *typed, const char *const *names)
{
    GPtrArray *nearest = g_ptr_array_new();
    size_t limit = MAX(strlen(typed) / 3, 1);
    for (const char *const *name = names; *name; name++) {
        size_t distance = edit_distance(typed, *name);
        if (distance > 1 && strlen(typed) > 1 && strstr(*name, typed))
            distance = 1;
        if (distance < limit) {
            limit = distance;
            g_ptr_array_set_size(nearest, 0);
        }
        if (distance == limit && nearest->len < MAX_SUGGESTED)
            g_ptr_array_add(nearest, (char *)*name);
    }
    return nearest;
}

static void append_list(GString *text, const char *const *names, size_t count, const char *last)
{
    for (size_t i = 0; i < count; i++) {
        if (i > 0)
            g_string_append(text, i + 1 < count ? ", " : last);
        g_string_append(text, names[i]);
    }
}

char *nearest_guess(const char *typed, const char *const *names)
{
    g_autoptr(GPtrArray) nearest = find_nearest(typed, names);
    if (nearest->len == 0)
        return NULL;
    GString *hint = g_string_new("did you mean ");
    append_list(hint, (const char *const *)nearest->pdata, nearest->len, " or ");
    return g_string_free(g_string_append_c(hint, '?'), false);
}

char *nearest_hint(const char *typed, const char *const *names, const char *plural)
{
    char *guess = nearest_guess(typed, names);
    if (guess)
        return guess;
    size_t count = g_strv_length((char **)names);
    if (count == 0)
        return g_strdup_printf("there are no %s", plural);
    GString *hint = g_string_new(NULL);
    g_string_printf(hint, "the %s are ", plural);
    append_list(hint, names, MIN(count, MAX_LISTED), count > MAX_LISTED ? ", " : " and ");
    if (count > MAX_LISTED)
        g_string_append_printf(hint, " and %zu more", count - MAX_LISTED);
    return g_string_free(hint, false);
}
