#include "host/guests/sessions.h"

#include "host/recording/error.h"
#include "mapping/domain.h"
#include "mapping/tenant_map.h"

enum {
    GUESTS_AT_A_TIME = 8,
    LIBVIRT_PATIENCE_MS = 10 * 1000,
};

struct GuestSessions {
    SessionContext context;
    GHashTable *by_tenant;
    GHashTable *borrowers; // the tenants that no option gives by name
    GHashTable *used;      // the logins and roots of the options that some guest has fitted
};

GuestSessions *guest_sessions_new(const GuestNamesSettings *settings, const GuestSink *sink)
{
    GuestSessions *sessions = g_new(GuestSessions, 1);
    sessions->context = (SessionContext){ *settings, *sink, g_async_queue_new() };
    for (int i = 0; i < GUESTS_AT_A_TIME; i++)
        g_async_queue_push(sessions->context.permits, &sessions->context);
    sessions->by_tenant =
        g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)guest_session_free);
    sessions->borrowers = g_hash_table_new(NULL, NULL);
    sessions->used = g_hash_table_new(NULL, NULL);
    return sessions;
}

void guest_sessions_free(GuestSessions *sessions)
{
    // All are told first, since one may be waiting for another's permit.
    g_autoptr(GList) all = g_hash_table_get_values(sessions->by_tenant);
    for (const GList *session = all; session; session = session->next)
        guest_session_end(session->data, GUEST_CANCELLED);
    g_hash_table_unref(sessions->by_tenant);
    g_hash_table_unref(sessions->borrowers);
    g_hash_table_unref(sessions->used);
    g_async_queue_unref(sessions->context.permits);
    g_free(sessions);
}

GuestSession *guest_sessions_get(GuestSessions *sessions, RowId tenant)
{
    GuestSession *session = g_hash_table_lookup(sessions->by_tenant, GSIZE_TO_POINTER(tenant));
    if (!session) {
        session = guest_session_new(&sessions->context, tenant);
        g_hash_table_insert(sessions->by_tenant, GSIZE_TO_POINTER(tenant), session);
    }
    return session;
}

void guest_sessions_identify(GuestSessions *sessions, RowId tenant, const GuestIdentity *identity)
{
    const GuestOptions *options = sessions->context.settings.options;
    guest_session_identify(guest_sessions_get(sessions, tenant), identity);
    if (!options || !identity->name)
        return;
    if (guest_paths_find(options->roots, identity->name) ||
        guest_options_find_login(options, identity->name))
        g_hash_table_remove(sessions->borrowers, GSIZE_TO_POINTER(tenant));
    else
        g_hash_table_add(sessions->borrowers, GSIZE_TO_POINTER(tenant));
    g_atomic_int_set(&sessions->context.borrowers, g_hash_table_size(sessions->borrowers));

    for (const GSList *item = options->logins; item; item = item->next)
        if (guest_glob_matches(((GuestLogin *)item->data)->glob, identity->name))
            g_hash_table_add(sessions->used, item->data);
    for (const GSList *item = options->roots; item; item = item->next)
        if (g_str_equal(((GuestPath *)item->data)->name, identity->name))
            g_hash_table_add(sessions->used, item->data);
}

bool guest_sessions_release(GuestSessions *sessions, RowId tenant)
{
    GuestSession *session = g_hash_table_lookup(sessions->by_tenant, GSIZE_TO_POINTER(tenant));
    g_hash_table_remove(sessions->borrowers, GSIZE_TO_POINTER(tenant));
    return !session || (guest_session_is_done(session) &&
                        g_hash_table_remove(sessions->by_tenant, GSIZE_TO_POINTER(tenant)));
}

static TenantMap *ask_libvirt(void)
{
    TenantMap *map = tenant_map_new(NULL);
    if (map)
        tenant_map_await_libvirt(map, LIBVIRT_PATIENCE_MS, NULL);
    return map;
}

static const char *find_address(const TenantMap *map, const char *name)
{
    g_autoptr(GPtrArray) tenants = tenant_map_list(map);
    for (guint i = 0; i < tenants->len; i++) {
        const Tenant *tenant = tenants->pdata[i];
        if (tenant->domain && g_str_equal(tenant->name, name))
            return tenant->domain->addresses[0];
    }
    return NULL;
}

// While collecting, addresses come with the identities.
static void find_addresses(GuestSessions *sessions, const GList *all)
{
    g_autoptr(TenantMap) map = NULL;
    for (; all; all = all->next) {
        GuestIdentity identity = guest_session_identity(all->data);
        if (!guest_root_lacks_address(sessions->context.settings.options, &identity))
            continue;
        if (!map && !(map = ask_libvirt()))
            return;
        identity.address = find_address(map, identity.name);
        guest_session_identify(all->data, &identity);
    }
}

static void warn_if_unused(GuestSessions *sessions, const void *item, const char *option,
                           const char *name)
{
    if (g_hash_table_contains(sessions->used, item))
        return;
    g_autofree char *text = g_strdup_printf("%s: no VM goes by '%s'" HINT
                                            "`virtprof list` and the tenants view show their names",
                                            option, name);
    sessions->context.sink.warn(sessions->context.sink.data, 0, text, true);
}

static void await_sessions(GuestSessions *sessions, const GList *all)
{
    void (*show_progress)(const char *) = sessions->context.settings.show_progress;
    int64_t start_us = g_get_monotonic_time();
    for (int polls = 1;; polls++) {
        unsigned left = 0;
        const char *name = NULL;
        for (const GList *session = all; session; session = session->next)
            if (!guest_session_is_done(session->data) && !left++)
                name = guest_session_identity(session->data).name;
        if (!left)
            break;
        g_autofree char *text = g_strdup_printf(
            "Reading symbols from guests: %d s, %u to go (%s)",
            (int)((g_get_monotonic_time() - start_us) / G_TIME_SPAN_SECOND), left, name ?: "?");
        if (show_progress && polls % 25 == 0)
            show_progress(text);
        g_usleep(10 * 1000);
    }
    if (show_progress)
        show_progress(NULL);
}

void guest_sessions_finish(GuestSessions *sessions)
{
    const GuestNamesSettings *settings = &sessions->context.settings;
    g_autoptr(GList) all = g_hash_table_get_values(sessions->by_tenant);
    if (!settings->is_live)
        find_addresses(sessions, all);
    for (const GList *session = all; session; session = session->next)
        guest_session_end(session->data, GUEST_FINISHING);
    await_sessions(sessions, all);

    for (const GSList *item = settings->options ? settings->options->logins : NULL; item;
         item = item->next)
        warn_if_unused(sessions, item->data, "--guest-ssh", ((GuestLogin *)item->data)->glob);
    for (const GSList *item = settings->options ? settings->options->roots : NULL; item;
         item = item->next)
        warn_if_unused(sessions, item->data, "--guest-root", ((GuestPath *)item->data)->name);
}
