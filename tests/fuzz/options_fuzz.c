// The values of options that have a syntax of their own.
#include "host/collect/counters/event.h"
#include "host/guests/access/access_options.h"

#include <stdint.h>

static void try_login(const char *text)
{
    g_auto(GuestOptions) options = { 0 };
    if (!guest_options_add_login(&options, text, NULL))
        return;
    // ssh would take a leading dash for an option.
    const GuestLogin *login = options.logins->data;
    g_assert_true(login->user[0] != '-' && (!login->host || login->host[0] != '-'));
    g_assert_cmpuint(login->port, <=, UINT16_MAX);
    g_assert_true(guest_options_find_login(&options, login->glob) == login);
}

static void try_path(const char *text)
{
    g_auto(GuestOptions) options = { 0 };
    if (!guest_paths_add(&options.roots, text, NULL))
        return;
    const GuestPath *root = options.roots->data;
    g_assert_cmpstr(guest_paths_find(options.roots, root->name), ==, root->path);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autofree char *text = g_strndup((const char *)data, size);
    try_login(text);
    try_path(text);

    // Anything else before a colon would be sought among this machine's tracepoints.
    g_autofree char *event =
        strchr(text, ':') ? g_strconcat("cycles", strchr(text, ':'), NULL) : g_strdup(text);
    g_autoptr(GError) error = NULL;
    bool is_parsed = event_parse(event, &(struct perf_event_attr){ 0 }, &error);
    g_assert_cmpint(is_parsed, ==, !error);
    return 0;
}
