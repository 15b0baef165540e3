#include "host/guests/sessions.h"

#include "host/recording/error.h"
#include "mapping/domain.h"
#include "mapping/tenant_map.h"

enum {
    GUESTS_AT_A_TIME = 8,
    LIBVIRT_PATIENCE_MS = 10 * 1000,
};

struct GuestCrew {
    GuestCommons commons;
    GHashTable *visits;    // by tenant
    GHashTable *borrowers; // the tenants that no option gives by name
    GHashTable *used;      // the logins and roots of the options that some guest has fitted
};

GuestCrew *guest_crew_new(const GuestNamesSettings *settings, const GuestSink *sink)
{
    GuestCrew *crew = g_new(GuestCrew, 1);
    crew->commons = (GuestCommons){ *settings, *sink, g_async_queue_new() };
    for (int i = 0; i < GUESTS_AT_A_TIME; i++)
        g_async_queue_push(crew->commons.turns, &crew->commons);
    crew->visits = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)guest_visit_free);
    crew->borrowers = g_hash_table_new(NULL, NULL);
    crew->used = g_hash_table_new(NULL, NULL);
    return crew;
}

void guest_crew_free(GuestCrew *crew)
{
    if (!crew)
        return;
    // All are told first, since one may be waiting for another's turn.
    g_autoptr(GList) visits = g_hash_table_get_values(crew->visits);
    for (const GList *visit = visits; visit; visit = visit->next)
        guest_visit_end(visit->data, GUEST_CANCELLED);
    g_hash_table_unref(crew->visits);
    g_hash_table_unref(crew->borrowers);
    g_hash_table_unref(crew->used);
    g_async_queue_unref(crew->commons.turns);
    g_free(crew);
}

GuestVisit *guest_crew_visit(GuestCrew *crew, RowId tenant)
{
    GuestVisit *visit = g_hash_table_lookup(crew->visits, GSIZE_TO_POINTER(tenant));
    if (!visit) {
        visit = guest_visit_new(&crew->commons, tenant);
        g_hash_table_insert(crew->visits, GSIZE_TO_POINTER(tenant), visit);
    }
    return visit;
}

void guest_crew_identify(GuestCrew *crew, RowId tenant, const GuestIdentity *identity)
{
    const GuestOptions *options = crew->commons.settings.options;
    guest_visit_identify(guest_crew_visit(crew, tenant), identity);
    if (!options || !identity->name)
        return;
    if (guest_paths_find(options->roots, identity->name) ||
        guest_options_find_login(options, identity->name))
        g_hash_table_remove(crew->borrowers, GSIZE_TO_POINTER(tenant));
    else
        g_hash_table_add(crew->borrowers, GSIZE_TO_POINTER(tenant));
    g_atomic_int_set(&crew->commons.borrowers, g_hash_table_size(crew->borrowers));

    for (const GSList *item = options->logins; item; item = item->next)
        if (guest_glob_matches(((GuestLogin *)item->data)->glob, identity->name))
            g_hash_table_add(crew->used, item->data);
    for (const GSList *item = options->roots; item; item = item->next)
        if (g_str_equal(((GuestPath *)item->data)->name, identity->name))
            g_hash_table_add(crew->used, item->data);
}

bool guest_crew_release(GuestCrew *crew, RowId tenant)
{
    GuestVisit *visit = g_hash_table_lookup(crew->visits, GSIZE_TO_POINTER(tenant));
    g_hash_table_remove(crew->borrowers, GSIZE_TO_POINTER(tenant));
    return !visit || (guest_visit_is_done(visit) &&
                      g_hash_table_remove(crew->visits, GSIZE_TO_POINTER(tenant)));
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
static void find_addresses(GuestCrew *crew, const GList *visits)
{
    g_autoptr(TenantMap) map = NULL;
    for (; visits; visits = visits->next) {
        GuestIdentity identity = guest_visit_identity(visits->data);
        if (!guest_root_lacks_address(crew->commons.settings.options, &identity))
            continue;
        if (!map && !(map = ask_libvirt()))
            return;
        identity.address = find_address(map, identity.name);
        guest_visit_identify(visits->data, &identity);
    }
}

static void warn_if_unused(GuestCrew *crew, const void *item, const char *option, const char *name)
{
    if (g_hash_table_contains(crew->used, item))
        return;
    g_autofree char *text = g_strdup_printf("%s: no VM goes by '%s'" HINT
                                            "`virtprof list` and the tenants view show their names",
                                            option, name);
    crew->commons.sink.warn(crew->commons.sink.data, 0, text, true);
}

static void await_visits(GuestCrew *crew, const GList *visits)
{
    void (*show_progress)(const char *) = crew->commons.settings.show_progress;
    int64_t start_us = g_get_monotonic_time();
    for (int round = 1;; round++) {
        unsigned left = 0;
        const char *name = NULL;
        for (const GList *visit = visits; visit; visit = visit->next)
            if (!guest_visit_is_done(visit->data) && !left++)
                name = guest_visit_identity(visit->data).name;
        if (!left)
            break;
        g_autofree char *text = g_strdup_printf(
            "Reading symbols from guests: %d s, %u to go (%s)",
            (int)((g_get_monotonic_time() - start_us) / G_TIME_SPAN_SECOND), left, name ?: "?");
        if (show_progress && round % 25 == 0)
            show_progress(text);
        g_usleep(10 * 1000);
    }
    if (show_progress)
        show_progress(NULL);
}

void guest_crew_finish(GuestCrew *crew)
{
    const GuestNamesSettings *settings = &crew->commons.settings;
    g_autoptr(GList) visits = g_hash_table_get_values(crew->visits);
    if (!settings->is_live)
        find_addresses(crew, visits);
    for (const GList *visit = visits; visit; visit = visit->next)
        guest_visit_end(visit->data, GUEST_FINISHING);
    await_visits(crew, visits);

    for (const GSList *item = settings->options ? settings->options->logins : NULL; item;
         item = item->next)
        warn_if_unused(crew, item->data, "--guest-ssh", ((GuestLogin *)item->data)->glob);
    for (const GSList *item = settings->options ? settings->options->roots : NULL; item;
         item = item->next)
        warn_if_unused(crew, item->data, "--guest-root", ((GuestPath *)item->data)->name);
}
