#include "host/collect/throttles.h"

#include <string.h>

enum {
    NAMED_USERS = 3,
    // A limit is shared once others take this part of what it gives.
    SHARED_PERCENT = 1,
    // With more throttled tenants than this, their own limits are mostly read once a detail period.
    FEW_TENANTS = 64,
    MAX_INNER_CGROUPS = 1024,
    SWEEP_SECONDS = 60,
};

typedef struct {
    RowId tenant;
    int64_t cpu_ns;
} User;

// A cgroup, as of the last interval in which it mattered.
typedef struct {
    uint64_t interval;
    uint64_t cgroup_id; // as of `total`; a service or container that restarts has the same path
    CpuLimits limit;
    CpuLimits former;      // at the reading before
    CpuThrottling total;   // since it was made
    CpuThrottling gain;    // since the reading before
    CpuLimits inner_limit; // of a tenant's topmost cgroup: the one below it that held the most
    // The tenants at and below it.
    int64_t used_ns;
    User users[NAMED_USERS]; // the largest first
} Group;

// A limit that may have held a tenant.
typedef struct {
    Group *group; // NULL for those inside the tenant
    size_t cgroup_bytes;
    CpuLimits limit;
    int64_t throttled_ns;
    const char *policy;
} Suspect;

struct Throttles {
    Writer *writer;
    const Hierarchy *hierarchy;
    bool sees_all_threads; // else the host has what no other tenant could be shown to have used
    GHashTable *groups;    // by path
    uint64_t interval;     // counts from 1; it is 0 for a reading between intervals
    int64_t interval_ns;
    int64_t swept_ns;
    int64_t host_cpu_ns;
};

Throttles *throttles_new(Writer *writer, const Hierarchy *hierarchy, bool sees_all_threads)
{
    Throttles *throttles = g_new(Throttles, 1);
    *throttles = (Throttles){ writer, hierarchy, sees_all_threads,
                              g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free) };
    return throttles;
}

void throttles_free(Throttles *throttles)
{
    g_hash_table_unref(throttles->groups);
    g_free(throttles);
}

// Cgroups

// Cuts PATH down to its parent's. The root, which has no limit, is "".
static void climb(char *path)
{
    *(strrchr(path, '/') ?: path) = '\0';
}

static bool has_cgroup(const Throttles *throttles, const Tenant *tenant)
{
    return throttles->hierarchy->mount && tenant->kind != TENANT_HOST && tenant->cgroup &&
           *tenant->cgroup;
}

// Whatever has its path now is another cgroup. But a VM's may be that of a service, which lives on.
static bool has_lost_cgroup(const Throttles *throttles, const Tenant *tenant)
{
    return tenant->is_gone &&
           (tenant->kind != TENANT_VM || !hierarchy_find_id(throttles->hierarchy, tenant->cgroup));
}

static void read_counters(const Hierarchy *hierarchy, Group *group, const char *path)
{
    CpuThrottling now = { 0 };
    if (!hierarchy_read_throttling(path, &now)) {
        group->limit = group->former; // The cgroup has gone.
        return;
    }
    uint64_t id = hierarchy_find_id(hierarchy, path);
    CpuThrottling before = id == group->cgroup_id ? group->total : (CpuThrottling){ 0 };
    group->cgroup_id = id;
    group->gain = (CpuThrottling){ now.throttled_periods - before.throttled_periods,
                                   now.throttled_ns - before.throttled_ns };
    group->total = now;
}

// Reads a cgroup once in an interval. Between intervals it reads only those that are new.
static Group *read_group(Throttles *throttles, const char *path)
{
    Group *group = g_hash_table_lookup(throttles->groups, path);
    if (group && (!throttles->interval || group->interval == throttles->interval))
        return group;
    if (!group)
        g_hash_table_insert(throttles->groups, g_strdup(path), group = g_new0(Group, 1));
    *group = (Group){
        .interval = throttles->interval,
        .cgroup_id = group->cgroup_id,
        .limit = hierarchy_read_own_limit(throttles->hierarchy, path),
        .former = group->limit,
        .total = group->total,
    };
    if (group->limit.quota_us || group->former.quota_us)
        read_counters(throttles->hierarchy, group, path);
    return group;
}

// A limit that was lifted during the interval may have held until then.
static CpuLimits limit_in_force(const Group *group)
{
    return group->limit.quota_us || !group->gain.throttled_ns ? group->limit : group->former;
}

static gboolean is_needless(void *path, void *group, void *data)
{
    const Throttles *throttles = data;
    return !((Group *)group)->limit.quota_us || !hierarchy_find_id(throttles->hierarchy, path);
}

// Suspects

typedef struct {
    Throttles *throttles;
    size_t top_bytes;
    Suspect suspect;
    int64_t most_ns;
} InnerSearch;

static void consider_inner(G_GNUC_UNUSED uint64_t cgroup_id, const char *path, void *data)
{
    InnerSearch *search = data;
    if (strlen(path) == search->top_bytes)
        return;
    const Group *group = read_group(search->throttles, path);
    CpuLimits limit = limit_in_force(group);
    if (limit.quota_us && group->gain.throttled_ns > search->most_ns) {
        search->most_ns = group->gain.throttled_ns;
        search->suspect.limit = limit;
    }
    search->suspect.throttled_ns += group->gain.throttled_ns;
}

// The limits of a VM's vCPUs, or of the services in a container, count as one.
static Suspect find_inner_suspect(Throttles *throttles, const char *top)
{
    InnerSearch search = { throttles, strlen(top), .most_ns = -1 };
    if (top[1])
        hierarchy_walk_some(throttles->hierarchy, top, MAX_INNER_CGROUPS, consider_inner, &search);
    return search.suspect;
}

static void add_suspect(GArray *suspects, Group *group, const char *path)
{
    Suspect suspect = { group, strlen(path), limit_in_force(group), group->gain.throttled_ns };
    if (suspect.limit.quota_us)
        g_array_append_val(suspects, suspect);
}

static GArray *list_limits_above(Throttles *throttles, const char *top)
{
    GArray *suspects = g_array_new(false, false, sizeof(Suspect));
    g_autofree char *path = g_strdup(top);
    for (climb(path); *path; climb(path))
        add_suspect(suspects, read_group(throttles, path), path);
    return suspects;
}

// Whether the last reading of a tenant's cgroups leaves one explanation of its wait: its only
// limit, or, if it had none, those ABOVE it.
static bool is_settled(const Group *group, const GArray *above)
{
    if (!group || !group->interval)
        return false;
    int own_count = (group->limit.quota_us > 0) + (group->inner_limit.quota_us > 0);
    for (unsigned i = 0; own_count == 0 && i < above->len; i++)
        if (g_array_index(above, Suspect, i).throttled_ns > 0)
            return true;
    return own_count == 1 && above->len == 0;
}

// The innermost comes first. With MAY_RECALL, the tenant's own cgroups are read only if need be.
static GArray *list_suspects(Throttles *throttles, const char *top, bool may_recall)
{
    g_autoptr(GArray) above = list_limits_above(throttles, top);
    GArray *suspects = g_array_new(false, false, sizeof(Suspect));
    Group *group = g_hash_table_lookup(throttles->groups, top);
    Suspect inner = { 0 };
    if (may_recall && is_settled(group, above)) {
        inner.limit = group->inner_limit;
        if (group->interval != throttles->interval)
            *group = (Group){ throttles->interval, group->cgroup_id, group->limit,
                              group->limit,        group->total,     .inner_limit = inner.limit };
    } else {
        group = read_group(throttles, top);
        inner = find_inner_suspect(throttles, top);
        group->inner_limit = inner.limit;
    }
    if (inner.limit.quota_us)
        g_array_append_val(suspects, inner);
    add_suspect(suspects, group, top);
    return g_array_append_vals(suspects, above->data, above->len);
}

// A tenant's counters go with it, so its own limit gets whatever those above it cannot explain.
static GArray *list_suspects_of_gone(Throttles *throttles, const TenantUsage *usage)
{
    const char *top = usage->tenant->cgroup;
    GArray *suspects = list_limits_above(throttles, top);
    const Group *group = g_hash_table_lookup(throttles->groups, top);
    Suspect own = { .throttled_ns = usage->quota_ns };
    for (unsigned i = 0; i < suspects->len; i++)
        own.throttled_ns -= g_array_index(suspects, Suspect, i).throttled_ns;
    if (group && group->inner_limit.quota_us) {
        own.limit = group->inner_limit;
    } else if (group) {
        own.limit = group->limit;
        own.cgroup_bytes = strlen(top);
    }
    if (own.limit.quota_us && own.throttled_ns > 0)
        g_array_prepend_val(suspects, own);
    return suspects;
}

void throttles_watch(Throttles *throttles, const Tenant *tenant)
{
    if (!has_cgroup(throttles, tenant))
        return;
    uint64_t interval = throttles->interval;
    throttles->interval = 0;
    g_autoptr(GArray) above = list_limits_above(throttles, tenant->cgroup);
    if (above->len > 0)
        g_array_unref(list_suspects(throttles, tenant->cgroup, false));
    throttles->interval = interval;
}

// Real-time threads pass the fair scheduler's limits by, and no counter tells of their own.
static Suspect find_realtime_suspect(const Throttles *throttles, const TenantUsage *usage)
{
    const char *top = usage->tenant->cgroup;
    Suspect suspect = { .policy = usage->policy };
    if (g_strcmp0(usage->policy, "deadline") != 0 && top[1])
        suspect.limit = hierarchy_read_realtime_limit(throttles->hierarchy, top);
    if (suspect.limit.quota_us) {
        suspect.policy = "realtime";
        suspect.cgroup_bytes = strlen(top);
    }
    return suspect;
}

// Users

static void add_user(Group *group, User user)
{
    group->used_ns += user.cpu_ns;
    for (User *named = group->users; named < group->users + NAMED_USERS; named++) {
        if (user.cpu_ns > named->cpu_ns) {
            User smaller = *named;
            *named = user;
            user = smaller;
        }
    }
}

static void count_user(const Throttles *throttles, const TenantUsage *usage)
{
    g_autofree char *path = g_strdup(usage->tenant->cgroup);
    if (has_lost_cgroup(throttles, usage->tenant))
        climb(path);
    for (; *path; climb(path)) {
        Group *group = g_hash_table_lookup(throttles->groups, path);
        if (group && group->interval == throttles->interval)
            add_user(group, (User){ usage->tenant->id, usage->cpu_ns });
    }
}

// The host's processes have no one cgroup. But a period ends in throttling only once its quota is
// used, so if the tenants used far less than that, the host had the rest.
static void count_host(const Throttles *throttles, Group *group)
{
    CpuLimits limit = group->limit;
    if (!limit.quota_us || memcmp(&limit, &group->former, sizeof limit) != 0)
        return;
    int64_t periods =
        MIN(group->gain.throttled_periods, throttles->interval_ns / 1000 / limit.period_us) - 1;
    double least_ns = (double)periods * (double)limit.quota_us * 1000;
    double rest_ns = MIN(least_ns - (double)group->used_ns, (double)throttles->host_cpu_ns);
    if (rest_ns > MAX(least_ns / 4, 0))
        add_user(group, (User){ HOST_TENANT, (int64_t)rest_ns });
}

// Rows

static int64_t scale(int64_t amount, int64_t part, int64_t whole)
{
    return whole ? (int64_t)((__int128)amount * part / whole) : 0;
}

static void add_row(const Throttles *throttles, ThrottleRow row, RowId culprit, int64_t wait_ns)
{
    row.culprit = culprit;
    row.wait_ns = wait_ns;
    if (wait_ns > 0)
        writer_add(throttles->writer, &row);
}

// Each user of a shared limit, the victim too, answers for as much of the wait as it used.
static void add_shares(const Throttles *throttles, const Group *group, ThrottleRow row)
{
    int64_t used_ns = group->used_ns;
    for (const User *user = group->users; user < group->users + NAMED_USERS; user++) {
        int64_t part_ns = scale(row.wait_ns, user->cpu_ns, used_ns);
        add_row(throttles, row, user->tenant, part_ns);
        row.wait_ns -= part_ns;
        used_ns -= user->cpu_ns;
    }
    add_row(throttles, row, 0, row.wait_ns);
}

static void add_rows(const Throttles *throttles, const TenantUsage *usage, const Suspect *suspect,
                     double ceiling_cpus, double share)
{
    Group *group = suspect->group;
    bool is_tenants =
        usage->tenant->kind != TENANT_VM && suspect->cgroup_bytes == strlen(usage->tenant->cgroup);
    if (group && !is_tenants)
        count_host(throttles, group);
    bool is_shared =
        group && group->used_ns - usage->cpu_ns > group->used_ns * SHARED_PERCENT / 100;
    ThrottleRow row = {
        .tenant = usage->tenant->id,
        .cause = writer_name(throttles->writer, is_shared ? "shared-quota" : "quota"),
        .policy = writer_name(throttles->writer, suspect->policy),
        .cgroup_bytes = (Figure)suspect->cgroup_bytes,
        .quota_us = suspect->limit.quota_us,
        .period_us = suspect->limit.period_us,
    };
    if (ceiling_cpus < G_MAXDOUBLE)
        row.ceiling_us = (Figure)(ceiling_cpus * (double)row.period_us + 0.5);
    for (const UsageRow *role = usage->roles; role < usage->roles + usage->role_count; role++) {
        row.role = role->role;
        row.wait_ns = (Figure)((double)MAX(role->quota_ns, 0) * share);
        if (is_shared)
            add_shares(throttles, group, row);
        else
            add_row(throttles, row, 0, row.wait_ns);
    }
}

// The index of the tightest suspect from FIRST on, or their number.
static unsigned find_tightest(const GArray *array, unsigned first)
{
    const Suspect *suspects = (const Suspect *)array->data;
    unsigned tightest = first;
    for (unsigned i = first; i < array->len; i++)
        if (cpu_limits_in_cpus(suspects[i].limit) < cpu_limits_in_cpus(suspects[tightest].limit))
            tightest = i;
    return tightest;
}

static double find_ceiling(const GArray *suspects, unsigned index)
{
    unsigned above = find_tightest(suspects, index + 1);
    return above < suspects->len ? cpu_limits_in_cpus(g_array_index(suspects, Suspect, above).limit)
                                 : G_MAXDOUBLE;
}

// Where several limits held, the inner one answers for the time that it throttled, or for its
// proportion if that is more: an outer one's counter also runs on CPUs that the tenant is not on.
static void split_wait(const Throttles *throttles, const TenantUsage *usage, const GArray *suspects,
                       int64_t throttled_ns)
{
    int64_t left_ns = usage->quota_ns;
    for (unsigned i = 0; i < suspects->len; i++) {
        const Suspect *suspect = &g_array_index(suspects, Suspect, i);
        int64_t part_ns = MAX(MIN(left_ns, suspect->throttled_ns),
                              scale(left_ns, suspect->throttled_ns, throttled_ns));
        add_rows(throttles, usage, suspect, find_ceiling(suspects, i),
                 (double)part_ns / (double)usage->quota_ns);
        left_ns -= part_ns;
        throttled_ns -= suspect->throttled_ns;
    }
}

static void explain_wait(const Throttles *throttles, TenantUsage *usage, const GArray *suspects)
{
    int64_t throttled_ns = 0;
    for (unsigned i = 0; i < suspects->len; i++) {
        const Suspect *suspect = &g_array_index(suspects, Suspect, i);
        const Group *group = suspect->group;
        throttled_ns += suspect->throttled_ns;
        usage->has_new_limit |= group && group->limit.quota_us != group->former.quota_us;
    }
    if (throttled_ns > 0) {
        split_wait(throttles, usage, suspects, throttled_ns);
    } else if (usage->policy || suspects->len == 0) {
        Suspect suspect = find_realtime_suspect(throttles, usage);
        if (suspect.policy)
            add_rows(throttles, usage, &suspect, G_MAXDOUBLE, 1);
    } else {
        // The kernel counts a spell of throttling only once it is over.
        unsigned tightest = find_tightest(suspects, 0);
        add_rows(throttles, usage, &g_array_index(suspects, Suspect, tightest),
                 find_ceiling(suspects, tightest), 1);
    }
}

void throttles_add_rows(Throttles *throttles, TenantUsage *usages, size_t count, const Tick *tick)
{
    throttles->interval++;
    throttles->interval_ns = tick->end_ns - tick->start_ns;
    throttles->host_cpu_ns =
        throttles->sees_all_threads && count && usages[0].tenant->id == HOST_TENANT
            ? usages[0].cpu_ns
            : 0;
    if (tick->end_ns - throttles->swept_ns >= SWEEP_SECONDS * NS_PER_S) {
        g_hash_table_foreach_remove(throttles->groups, is_needless, throttles);
        throttles->swept_ns = tick->end_ns;
    }

    g_autoptr(GPtrArray) held = g_ptr_array_new();
    for (size_t i = 0; i < count; i++)
        if (usages[i].quota_ns > 0 && has_cgroup(throttles, usages[i].tenant))
            g_ptr_array_add(held, &usages[i]);

    g_autoptr(GPtrArray) suspects = g_ptr_array_new_with_free_func((GDestroyNotify)g_array_unref);
    for (unsigned i = 0; i < held->len; i++) {
        const TenantUsage *usage = held->pdata[i];
        bool may_recall = held->len > FEW_TENANTS && !tick->ends_detail && !usage->policy;
        g_ptr_array_add(suspects,
                        has_lost_cgroup(throttles, usage->tenant)
                            ? list_suspects_of_gone(throttles, usage)
                            : list_suspects(throttles, usage->tenant->cgroup, may_recall));
    }
    for (size_t i = 0; held->len > 0 && i < count; i++)
        if (has_cgroup(throttles, usages[i].tenant))
            count_user(throttles, &usages[i]);
    for (unsigned i = 0; i < held->len; i++)
        explain_wait(throttles, held->pdata[i], suspects->pdata[i]);
}
