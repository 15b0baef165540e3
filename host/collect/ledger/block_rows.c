#include "host/collect/ledger/block_rows.h"

#include "host/collect/memory/memory.h"
#include "host/resolve/resolver.h"
#include "mapping/tenant_map.h"

static const struct {
    const char *cause;
    const char *op;
} kind_names[BLOCK_KINDS] = {
    [BLOCK_MEMORY] = { "memory" },       [BLOCK_READ] = { "disk", "read" },
    [BLOCK_WRITE] = { "disk", "write" }, [BLOCK_FLUSH] = { "disk", "flush" },
    [BLOCK_DISK] = { "disk" },           [BLOCK_VMM_LOCK] = { "vmm-lock" },
    [BLOCK_PAUSED] = { "paused" },       [BLOCK_OTHER] = { "other" },
};

typedef struct {
    BlockDetail detail;
    Figure weight_ns;
    bool is_drawn;
} Part;

// The blocks of one kind, of one vCPU or else of one role in a tenant.
typedef struct {
    Owner owner;
    BlockKind kind;
    const char *cause;
    Figure blocked_ns; // these two are what is left to write
    Figure sleeps;
    Figure drawn_ns;
    GArray *parts;
} Group;

struct BlockRows {
    const Collection *collection;
    GHashTable *groups;
    int64_t start_ns;
    int64_t end_ns;
};

static guint hash_group(const void *data)
{
    const Group *group = data;
    return (guint)(((group->owner.vcpu * 31 + group->owner.tenant) * 31 + group->owner.role) * 31 +
                   group->kind);
}

static gboolean groups_are_equal(const void *left, const void *right)
{
    const Group *a = left, *b = right;
    return a->owner.tenant == b->owner.tenant && a->owner.role == b->owner.role &&
           a->owner.vcpu == b->owner.vcpu && a->kind == b->kind;
}

static void free_group(void *group)
{
    g_array_unref(((Group *)group)->parts);
    g_free(group);
}

BlockRows *block_rows_new(const Collection *collection)
{
    BlockRows *rows = g_new0(BlockRows, 1);
    rows->collection = collection;
    rows->groups = g_hash_table_new_full(hash_group, groups_are_equal, free_group, NULL);
    return rows;
}

void block_rows_free(BlockRows *rows)
{
    g_hash_table_unref(rows->groups);
    g_free(rows);
}

void block_rows_begin(BlockRows *rows, int64_t start_ns, int64_t end_ns)
{
    rows->start_ns = start_ns;
    rows->end_ns = end_ns;
}

// A migration pauses vCPUs to slow their writes, and again to send the last pages.
static const char *find_cause(const BlockRows *rows, const Owner *owner, BlockKind kind)
{
    TenantMap *tenants = rows->collection->tenants;
    const Tenant *tenant = tenant_map_get(tenants, owner->tenant);
    if (kind == BLOCK_PAUSED && owner->role == ROLE_VCPU && tenant &&
        tenant_map_state_during(tenants, tenant, rows->start_ns, rows->end_ns).kind ==
            STATE_MIGRATING)
        return "migration";
    return kind_names[kind].cause;
}

static Group *find_group(BlockRows *rows, const Owner *owner, BlockKind kind)
{
    Group key = { *owner, kind };
    Group *group = g_hash_table_lookup(rows->groups, &key);
    if (group)
        return group;
    group = g_memdup2(&key, sizeof(key));
    group->cause = find_cause(rows, owner, kind);
    group->parts = g_array_new(false, false, sizeof(Part));
    g_hash_table_add(rows->groups, group);
    return group;
}

void block_rows_add_total(BlockRows *rows, const Owner *owner, BlockKind kind, Figure blocked_ns,
                          Figure sleeps)
{
    Group *group = find_group(rows, owner, kind);
    group->blocked_ns += blocked_ns;
    group->sleeps += sleeps;
}

void block_rows_add_sample(BlockRows *rows, const Owner *owner, BlockKind kind,
                           const BlockDetail *detail, uint64_t weight_ns, bool is_drawn)
{
    if (!weight_ns)
        return;
    Group *group = find_group(rows, owner, kind);
    g_array_append_vals(group->parts, &(Part){ *detail, (Figure)weight_ns, is_drawn }, 1);
    group->drawn_ns += is_drawn ? (Figure)weight_ns : 0;
}

// A wchan is a return address, which may lie past the end of a function that never returns.
static RowId find_stack(const BlockRows *rows, uint64_t wchan)
{
    Resolver *resolver = rows->collection->resolver;
    uint64_t call = wchan - 1;
    return wchan && resolver ? resolver_host_stack(resolver, &(HostStack){ .kernel = { &call, 1 } })
                             : 0;
}

static RowId find_culprit(const BlockRows *rows, const Group *group, const BlockDetail *detail)
{
    if (group->kind == BLOCK_MEMORY)
        return memory_culprit(rows->collection->memory, group->owner.tenant);
    return detail->culprit;
}

void block_rows_describe(BlockRows *rows, const Owner *owner, BlockKind kind,
                         const BlockDetail *detail, Block *stall)
{
    const Group *group = find_group(rows, owner, kind);
    stall->cause = group->cause;
    stall->culprit = find_culprit(rows, group, detail);
    stall->process = *detail->thread ? detail->thread : NULL;
    stall->stack = find_stack(rows, detail->wchan);
}

typedef struct {
    Writer *writer;
    BlockedRow row;
} Writing;

static void write_row(RowId culprit, int64_t blocked_ns, void *data)
{
    Writing *writing = data;
    writing->row.culprit = culprit;
    writing->row.blocked_ns = blocked_ns;
    writer_add(writing->writer, &writing->row);
    writing->row.sleeps = 0;
}

static void write_part(const BlockRows *rows, Group *group, const BlockDetail *detail,
                       Figure blocked_ns)
{
    Writer *writer = rows->collection->writer;
    BlockedRow row = {
        .tenant = group->owner.tenant,
        .role = writer_name(writer, thread_role_name(group->owner.role)),
        .vcpu = group->owner.vcpu,
        .cause = writer_name(writer, group->cause),
        .op = writer_name(writer, kind_names[group->kind].op),
        .thread = *detail->thread ? writer_epoch_name(writer, detail->thread) : 0,
        .host_tid = detail->host_tid,
        .thread_cause = writer_name(writer, kind_names[detail->thread_kind].cause),
        .stack = find_stack(rows, detail->wchan),
        .sleeps = group->sleeps,
    };
    Writing writing = { writer, row };
    group->blocked_ns -= blocked_ns;
    group->sleeps = 0;
    // What a VM loses is its vCPUs' time.
    if (group->kind == BLOCK_MEMORY && blocked_ns && (row.vcpu || group->owner.kind != TENANT_VM))
        memory_blame(rows->collection->memory, row.tenant, blocked_ns, write_row, &writing);
    else
        write_row(find_culprit(rows, group, detail), blocked_ns, &writing);
}

static void write_group(const BlockRows *rows, Group *group)
{
    const Part *parts = (const Part *)group->parts->data;
    for (unsigned i = 0; i < group->parts->len && group->blocked_ns; i++)
        if (!parts[i].is_drawn)
            write_part(rows, group, &parts[i].detail, MIN(parts[i].weight_ns, group->blocked_ns));
    for (unsigned i = 0; i < group->parts->len && group->blocked_ns; i++) {
        if (!parts[i].is_drawn)
            continue;
        write_part(rows, group, &parts[i].detail,
                   (Figure)((__int128)group->blocked_ns * parts[i].weight_ns / group->drawn_ns));
        group->drawn_ns -= parts[i].weight_ns;
    }
    if (group->blocked_ns || group->sleeps)
        write_part(rows, group, &(BlockDetail){ 0 }, group->blocked_ns);
}

void block_rows_flush(BlockRows *rows)
{
    FOR_EACH_VALUE(Group, group, rows->groups)
        write_group(rows, group);
    g_hash_table_remove_all(rows->groups);
}
