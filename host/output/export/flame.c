#include "host/output/export/flame.h"

#include <string.h>

struct Flame {
    Stacks *stacks; // owns the names
    FlameNode root;
    GPtrArray *nodes;
    GHashTable *known; // the same nodes
};

// Equal names are the same pointer, so a node is known by pointers alone.
static guint node_hash(const void *data)
{
    const FlameNode *node = data;
    uintptr_t identity =
        (uintptr_t)node->name + (uintptr_t)node->frame + (uintptr_t)node->tenant_key;
    return ((uintptr_t)node->parent * 31 + identity) * UINT64_C(0x9e3779b97f4a7c15) >> 32;
}

static gboolean node_equal(const void *left, const void *right)
{
    const FlameNode *a = left, *b = right;
    return a->parent == b->parent && a->name == b->name && a->frame == b->frame &&
           a->tenant_key == b->tenant_key && a->is_container == b->is_container;
}

// One stack is mostly like the last, which spares most of the hashing.
static FlameNode *descend(Flame *flame, FlameNode *parent, FlameNode wanted, int64_t count)
{
    wanted.parent = parent;
    FlameNode *node = parent->latest_child;
    if (!node || !node_equal(node, &wanted))
        node = g_hash_table_lookup(flame->known, &wanted);
    if (!node) {
        wanted.index = flame->nodes->len + 1;
        node = g_memdup2(&wanted, sizeof(wanted));
        g_hash_table_add(flame->known, node);
        g_ptr_array_add(flame->nodes, node);
    }
    node->total += count;
    return parent->latest_child = node;
}

const FlameNode *flame_add(Flame *flame, const NamedStack *stack)
{
    int64_t count = stack->count;
    flame->root.total += count;
    FlameNode tenant = { .name = stack->tenant,
                         .tenant_key = stack->tenant_key,
                         .kind = stack->kind };
    FlameNode *node = descend(flame, &flame->root, tenant, count);
    if (stack->container)
        node = descend(flame, node, (FlameNode){ .name = stack->container, .is_container = true },
                       count);
    node = descend(flame, node, (FlameNode){ .name = stack->process }, count);
    for (unsigned i = 0; i < stack->depth; i++) {
        const NamedFrame *frame = stack->frames[i];
        node = descend(flame, node, (FlameNode){ .name = frame->function, .frame = frame }, count);
    }
    node->self += count;
    return node;
}

static void add_stack(const NamedStack *stack, void *flame)
{
    flame_add(flame, stack);
}

static int compare_backwards(const void *left, const void *right)
{
    const FlameNode *a = *(FlameNode *const *)right, *b = *(FlameNode *const *)left;
    int order = g_strcmp0(a->name, b->name) ?: g_strcmp0(a->tenant_key, b->tenant_key);
    if (order || !a->frame || !b->frame)
        return order ?: (!!a->frame - !!b->frame) ?: a->is_container - b->is_container;
    return (a->frame->index > b->frame->index) - (a->frame->index < b->frame->index);
}

static void link_children(Flame *flame)
{
    guint count;
    g_autofree FlameNode **nodes =
        (FlameNode **)g_hash_table_get_keys_as_array(flame->known, &count);
    qsort(nodes, count, sizeof(*nodes), compare_backwards);
    for (guint i = 0; i < count; i++) {
        FlameNode *parent = (FlameNode *)nodes[i]->parent;
        nodes[i]->next_sibling = parent->first_child;
        parent->first_child = nodes[i];
    }
}

Flame *flame_new_empty(void)
{
    Flame *flame = g_new0(Flame, 1);
    flame->root.name = "all";
    flame->nodes = g_ptr_array_new_with_free_func(g_free);
    flame->known = g_hash_table_new(node_hash, node_equal);
    return flame;
}

Flame *flame_new(Analysis *analysis, GError **error)
{
    Stacks *stacks = stacks_new(analysis, error);
    if (!stacks)
        return NULL;
    Flame *flame = flame_new_empty();
    flame->stacks = stacks;
    stacks_foreach(stacks, add_stack, flame);
    link_children(flame);
    return flame;
}

void flame_free(Flame *flame)
{
    g_hash_table_unref(flame->known);
    g_ptr_array_unref(flame->nodes);
    stacks_free(flame->stacks);
    g_free(flame);
}

const GPtrArray *flame_nodes(const Flame *flame)
{
    return flame->nodes;
}

const FlameNode *flame_root(const Flame *flame)
{
    return &flame->root;
}

const FlameNode *flame_next(const FlameNode *node, unsigned *depth)
{
    if (node->first_child) {
        ++*depth;
        return node->first_child;
    }
    for (; node->parent && !node->next_sibling; node = node->parent)
        --*depth;
    return node->next_sibling;
}
