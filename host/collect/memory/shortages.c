#include "host/collect/memory/shortages.h"

#include "host/collect/memory/limit.h"
#include "mapping/kernel_file.h"

#include <sys/sysinfo.h>
#include <unistd.h>

#define CURRENT_NS (10 * NS_PER_S) // a limit that was reached within this time is still full
#define FORGOTTEN_NS (900 * NS_PER_S)
#define TIDY_PERIOD_NS (60 * NS_PER_S)

typedef struct {
    TenantId tenant;
    Fading reclaimed_bytes;
    Figure new_count; // these two in the open interval
    Figure new_bytes;
    Figure wakeups; // its count in the last interval in which the pool had any
    bool is_victim; // a VM that has lost pages to this pool, and to no other since
} User;

// The memory under one limit, or the host's.
typedef struct {
    uint64_t limit;
    char *cgroup; // NULL for the host's
    GHashTable *users;
    Figure new_count;
    Figure wakeups;
    int64_t reclaimed_ns; // when it was last short, or -1
} Pool;

struct Shortages {
    const Readings *readings;
    Writer *writer;
    GHashTable *pools; // by limit
    Pool *host;
    Figure kswapd_pages;
    bool is_kswapd_running;
    double host_bytes;
    int64_t now_ns;
    int64_t tidied_ns;
};

static void free_pool(void *data)
{
    Pool *pool = data;
    g_hash_table_unref(pool->users);
    g_free(pool->cgroup);
    g_free(pool);
}

// NULL if the limit's cgroup has gone.
static Pool *get_pool(Shortages *shortages, uint64_t limit)
{
    Pool *pool = g_hash_table_lookup(shortages->pools, &limit);
    char *cgroup = pool || !limit ? NULL : hierarchy_find_path(hierarchy_get_memory(), limit);
    if (pool || (limit && !cgroup))
        return pool;
    pool = g_new(Pool, 1);
    *pool = (Pool){ limit, cgroup, g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, g_free),
                    .reclaimed_ns = -1 };
    g_hash_table_insert(shortages->pools, &pool->limit, pool);
    return pool;
}

static User *get_user(Pool *pool, TenantId tenant)
{
    User *user = g_hash_table_lookup(pool->users, &tenant);
    if (!user) {
        user = g_memdup2(&(User){ tenant }, sizeof(User));
        g_hash_table_insert(pool->users, &user->tenant, user);
    }
    return user;
}

static Figure read_kswapd_pages(void)
{
    g_autofree char *text = kernel_file_read(NULL, "/proc/vmstat");
    return kernel_text_figure(text, "pgsteal_kswapd", 1);
}

Shortages *shortages_new(const Readings *readings, Writer *writer)
{
    Shortages *shortages = g_new(Shortages, 1);
    *shortages = (Shortages){
        .readings = readings,
        .writer = writer,
        .pools = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, free_pool),
        .kswapd_pages = read_kswapd_pages(),
        .is_kswapd_running = true,
        .host_bytes = (double)get_phys_pages() * getpagesize(),
    };
    shortages->host = get_pool(shortages, 0);
    return shortages;
}

void shortages_free(Shortages *shortages)
{
    g_hash_table_unref(shortages->pools);
    g_free(shortages);
}

void shortages_add_reclaim(Shortages *shortages, uint64_t limit, TenantId allocator, Figure count,
                           Figure bytes)
{
    Pool *pool = get_pool(shortages, limit);
    if (!pool)
        return;
    User *user = get_user(pool, allocator);
    pool->new_count += count;
    user->new_count += count;
    user->new_bytes += bytes;
}

void shortages_add_victim(Shortages *shortages, uint64_t limit, TenantId vm)
{
    Pool *taker = get_pool(shortages, limit);
    if (!taker || get_user(taker, vm)->is_victim)
        return;
    FOR_EACH_VALUE(Pool, pool, shortages->pools) {
        User *user = g_hash_table_lookup(pool->users, &vm);
        if (user)
            user->is_victim = pool == taker;
    }
}

// kswapd is woken each time that the host's allocations have used up its margin, and those that
// outrun it reclaim by themselves. So whoever finds memory short is a fair sample of who allocates.
static void share_kswapds_work(Shortages *shortages)
{
    Pool *pool = shortages->host;
    if (!pool->new_count && !shortages->is_kswapd_running)
        return;
    Figure before = shortages->kswapd_pages;
    shortages->kswapd_pages = read_kswapd_pages();
    double bytes = (double)MAX(shortages->kswapd_pages - before, 0) * getpagesize();
    shortages->is_kswapd_running = bytes > 0;
    if (bytes > 0)
        pool->reclaimed_ns = shortages->now_ns;
    if (pool->new_count)
        pool->wakeups = pool->new_count;
    FOR_EACH_VALUE(User, user, pool->users) {
        if (pool->new_count)
            user->wakeups = user->new_count;
        if (user->wakeups)
            user->new_bytes += (Figure)(bytes * (double)user->wakeups / (double)pool->wakeups);
    }
}

static void advance_pool(const Shortages *shortages, Pool *pool)
{
    if (pool->new_count)
        pool->reclaimed_ns = shortages->now_ns;
    if (pool->reclaimed_ns != shortages->now_ns)
        return;
    pool->new_count = 0;
    FOR_EACH_VALUE(User, user, pool->users) {
        if (user->tenant && user->new_bytes) {
            NameId cgroup = pool->cgroup ? writer_epoch_name(shortages->writer, pool->cgroup) : 0;
            writer_add(shortages->writer, &(ReclaimRow){ user->tenant, cgroup, user->new_bytes });
            fading_add(&user->reclaimed_bytes, (double)user->new_bytes, shortages->now_ns);
        }
        user->new_count = user->new_bytes = 0;
    }
}

static gboolean is_user_forgotten(G_GNUC_UNUSED void *key, void *value, void *data)
{
    const User *user = value;
    const Shortages *shortages = data;
    return user->tenant > HOST_TENANT && !readings_find(shortages->readings, user->tenant);
}

static gboolean tidy_pool(G_GNUC_UNUSED void *key, void *value, void *data)
{
    Pool *pool = value;
    const Shortages *shortages = data;
    g_hash_table_foreach_remove(pool->users, is_user_forgotten, data);
    return pool->limit && (shortages->now_ns - pool->reclaimed_ns > FORGOTTEN_NS ||
                           hierarchy_find_id(hierarchy_get_memory(), pool->cgroup) != pool->limit);
}

void shortages_advance(Shortages *shortages, int64_t now_ns)
{
    shortages->now_ns = now_ns;
    share_kswapds_work(shortages);
    FOR_EACH_VALUE(Pool, pool, shortages->pools)
        advance_pool(shortages, pool);
    if (now_ns - shortages->tidied_ns >= TIDY_PERIOD_NS) {
        shortages->tidied_ns = now_ns;
        g_hash_table_foreach_remove(shortages->pools, tidy_pool, shortages);
    }
}

static Competitor describe(const Shortages *shortages, const Pool *pool, TenantId tenant)
{
    const User *user = g_hash_table_lookup(pool->users, &tenant);
    const TenantMemory *memory = readings_find(shortages->readings, tenant);
    Competitor competitor = { tenant };
    if (user)
        competitor.reclaimed_bytes = fading_get(user->reclaimed_bytes, shortages->now_ns);
    if (!memory)
        return competitor;
    competitor.major_faults = fading_get(memory->major_faults, shortages->now_ns);
    competitor.grown_bytes = fading_get(memory->grown_bytes, shortages->now_ns);
    if (!memory->has_footprint && memory->is_new)
        competitor.grown_bytes = competitor.reclaimed_bytes;
    if (memory->has_footprint && !memory->tenant->is_gone) {
        competitor.resident_bytes = (double)memory->footprint.resident_bytes;
        competitor.swapped_bytes = (double)MAX(memory->footprint.swapped_bytes, 0);
    }
    return competitor;
}

// A tenant whose cgroup holds the victim too, as a service may a VM, is a rival only with the rest.
static void add_rival(GArray *rivals, Competitor rival, const TenantMemory *memory,
                      const TenantMemory *victim)
{
    if (memory && memory->footprint.has_own_cgroup &&
        cgroup_is_within(tenant_memory_cgroup(victim), tenant_memory_cgroup(memory))) {
        if (victim->footprint.has_own_cgroup)
            return;
        rival.resident_bytes -= (double)victim->footprint.resident_bytes;
    }
    if (memory != victim)
        g_array_append_val(rivals, rival);
}

// All use the host's memory, so there only one that has most of it is a rival for just holding it.
static bool is_holder(const Shortages *shortages, const Pool *pool, const TenantMemory *memory)
{
    if (pool->cgroup)
        return cgroup_is_within(tenant_memory_cgroup(memory), pool->cgroup);
    return (double)memory->footprint.resident_bytes > shortages->host_bytes / 2;
}

// Those that have allocated from the pool, and those that only hold a part of it.
static GArray *list_rivals(const Shortages *shortages, const Pool *pool, const TenantMemory *victim)
{
    GArray *rivals = g_array_new(false, false, sizeof(Competitor));
    FOR_EACH_VALUE(User, user, pool->users) {
        const TenantMemory *memory = readings_find(shortages->readings, user->tenant);
        if (memory || user->tenant == HOST_TENANT)
            add_rival(rivals, describe(shortages, pool, user->tenant), memory, victim);
    }
    for (const GList *link = readings_list(shortages->readings); link; link = link->next) {
        const TenantMemory *memory = link->data;
        if (is_holder(shortages, pool, memory) &&
            !g_hash_table_contains(pool->users, &memory->tenant->id))
            add_rival(rivals, describe(shortages, pool, memory->tenant->id), memory, victim);
    }
    return rivals;
}

static bool is_own_limit(const Pool *pool, const TenantMemory *victim)
{
    return pool->cgroup && victim->footprint.has_own_cgroup &&
           cgroup_is_within(pool->cgroup, tenant_memory_cgroup(victim));
}

static Shortage explain(const Shortages *shortages, const Pool *pool, const TenantMemory *victim)
{
    if (!pool || !victim)
        return (Shortage){ .culprits = NO_MEMORY_CULPRITS };
    g_autoptr(GArray) rivals =
        is_own_limit(pool, victim) ? NULL : list_rivals(shortages, pool, victim);
    if (pool->cgroup && (!rivals || rivals->len == 0))
        return (Shortage){ "own-limit", pool->cgroup, NO_MEMORY_CULPRITS };
    Competitor own = describe(shortages, pool, victim->tenant->id);
    return (Shortage){ pool->cgroup ? "shared-limit" : "host", pool->cgroup,
                       memory_culprits_choose(&own, (Competitor *)rivals->data, rivals->len) };
}

static bool holds(const Pool *pool, const TenantMemory *victim)
{
    return !pool->cgroup || cgroup_is_within(tenant_memory_cgroup(victim), pool->cgroup) ||
           is_own_limit(pool, victim);
}

// A host reclaims its page cache all day, so of the pools that are short now, the innermost is the
// likeliest. Of those that are not, it is the latest.
static bool is_likelier(const Pool *pool, const Pool *other, int64_t now_ns)
{
    if (now_ns - MIN(pool->reclaimed_ns, other->reclaimed_ns) > CURRENT_NS)
        return pool->reclaimed_ns > other->reclaimed_ns;
    return strlen(pool->cgroup ?: "") > strlen(other->cgroup ?: "");
}

// Reclaim frees a margin, and none is seen while the victim's pages come back into that.
static const Pool *find_full_pool(Shortages *shortages, const TenantMemory *victim)
{
    uint64_t limit = victim ? memory_limit_find_full(tenant_memory_cgroup(victim),
                                                     MAX(victim->footprint.swapped_bytes, 0))
                            : 0;
    return limit ? get_pool(shortages, limit) : NULL;
}

Shortage shortages_explain(Shortages *shortages, TenantId victim)
{
    const TenantMemory *memory = readings_find(shortages->readings, victim);
    const Pool *likeliest = NULL;
    FOR_EACH_VALUE(Pool, pool, shortages->pools) {
        if (!memory || pool->reclaimed_ns < 0 ||
            shortages->now_ns - pool->reclaimed_ns > FORGOTTEN_NS)
            continue;
        const User *user = g_hash_table_lookup(pool->users, &victim);
        if (user && user->is_victim)
            return explain(shortages, pool, memory);
        if (holds(pool, memory) && (!likeliest || is_likelier(pool, likeliest, shortages->now_ns)))
            likeliest = pool;
    }
    return explain(shortages, likeliest ?: find_full_pool(shortages, memory), memory);
}

Shortage shortages_explain_at(Shortages *shortages, TenantId victim, uint64_t limit)
{
    return explain(shortages, g_hash_table_lookup(shortages->pools, &limit),
                   readings_find(shortages->readings, victim));
}
