#include "host/collect/sampler/targets.h"

#include "mapping/tenant_map.h"

#include <fnmatch.h>

struct Targets {
    const Collection *collection;
    char *options; // as they were given; NULL for none
    GHashTable *pids;
    bool has_sample;
};

Targets *targets_new(const Collection *collection)
{
    const CollectSettings *settings = collection->settings;
    Targets *targets = g_new(Targets, 1);
    *targets = (Targets){ collection, .pids = g_hash_table_new(NULL, NULL) };
    if (!settings->sample_pids && !settings->sample_tenants)
        return targets;

    GString *options = g_string_new("");
    for (char **pid = settings->sample_pids; pid && *pid; pid++) {
        g_hash_table_add(targets->pids, GINT_TO_POINTER(g_ascii_strtoll(*pid, NULL, 10)));
        g_string_append_printf(options, " -p %s", *pid);
    }
    for (char **glob = settings->sample_tenants; glob && *glob; glob++)
        g_string_append_printf(options, " --tenant %s", *glob);
    targets->options = g_strchug(g_string_free(options, false));
    writer_set_meta(collection->writer, field_text("sampled_only", targets->options));
    writer_warn(collection->writer,
                "only %s is sampled: all else has times, waits and exits, but no functions",
                targets->options);
    return targets;
}

void targets_free(Targets *targets)
{
    g_hash_table_unref(targets->pids);
    g_free(targets->options);
    g_free(targets);
}

static bool has_pid(const Targets *targets, pid_t pid)
{
    return g_hash_table_contains(targets->pids, GINT_TO_POINTER(pid));
}

// A PID stops being a target once a stranger's child reuses it.
void targets_apply(Targets *targets, const union perf_event *record)
{
    const struct perf_record_fork *fork = &record->fork;
    if (record->header.type != PERF_RECORD_FORK)
        return;
    if (fork->pid == fork->tid && has_pid(targets, (pid_t)fork->ppid))
        g_hash_table_add(targets->pids, GINT_TO_POINTER(fork->tid));
    else
        g_hash_table_remove(targets->pids, GINT_TO_POINTER(fork->tid));
}

static bool has_tenant(const Targets *targets, RowId id)
{
    char **globs = targets->collection->settings->sample_tenants;
    const Tenant *tenant = globs ? tenant_map_get(targets->collection->tenants, id) : NULL;
    for (; tenant && *globs; globs++) {
        if (fnmatch(*globs, tenant->name, 0) == 0 || g_str_equal(*globs, tenant->name) ||
            g_strcmp0(*globs, tenant->runtime_id) == 0)
            return true;
    }
    return false;
}

bool targets_want(Targets *targets, const Sample *sample)
{
    bool is_wanted = !targets->options || has_pid(targets, sample->thread.host_pid) ||
                     has_pid(targets, sample->thread.host_tid) ||
                     has_tenant(targets, sample->tenant);
    targets->has_sample |= is_wanted;
    return is_wanted;
}

void targets_finish(const Targets *targets)
{
    if (targets->options && !targets->has_sample)
        writer_warn_onward(targets->collection->writer, 0,
                           "%s had no samples: it was idle, or there is no such tenant" HINT
                           "`virtprof list` names the tenants",
                           targets->options);
}
