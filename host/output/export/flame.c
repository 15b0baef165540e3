#include "host/output/export/flame.h"

#include <string.h>

struct Flame {
    Stacks *stacks; // owns the names
    FlameNode root;
    GHashTable *nodes;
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
           a->tenant_key == b->tenant_key;
}

static FlameNode *descend(Flame *flame, const FlameNode *wanted, int64_t count)
{
    FlameNode *node = g_hash_table_lookup(flame->nodes, wanted);
    if (!node) {
        node = g_memdup2(wanted, sizeof(*wanted));
        g_hash_table_add(flame->nodes, node);
    }
    node->total += count;
    return node;
}

static void add_stack(const NamedStack *stack, void *data)
{
    Flame *flame = data;
    flame->root.total += stack->count;
    FlameNode tenant = { &flame->root, .name = stack->tenant, .tenant_key = stack->tenant_key,
                         .kind = stack->kind };
    FlameNode *node = descend(flame, &tenant, stack->count);
    node = descend(flame, &(FlameNode){ node, .name = stack->process }, stack->count);
    for (unsigned i = 0; i < stack->depth; i++) {
        const NamedFrame *frame = stack->frames[i];
        node = descend(flame, &(FlameNode){ node, .name = frame->function, .frame = frame },
                       stack->count);
    }
    node->self += stack->count;
}

static int compare_backwards(const void *left, const void *right)
{
    const FlameNode *a = *(FlameNode *const *)right, *b = *(FlameNode *const *)left;
    int order = g_strcmp0(a->name, b->name) ?: g_strcmp0(a->tenant_key, b->tenant_key);
    if (order || !a->frame || !b->frame)
        return order ?: !!a->frame - !!b->frame;
    return (a->frame->index > b->frame->index) - (a->frame->index < b->frame->index);
}

static void link_children(Flame *flame)
{
    guint count;
    g_autofree FlameNode **nodes =
        (FlameNode **)g_hash_table_get_keys_as_array(flame->nodes, &count);
    qsort(nodes, count, sizeof(*nodes), compare_backwards);
    for (guint i = 0; i < count; i++) {
        FlameNode *parent = (FlameNode *)nodes[i]->parent;
        nodes[i]->next_sibling = parent->first_child;
        parent->first_child = nodes[i];
    }
}

Flame *flame_new(Analysis *analysis, GError **error)
{
    Stacks *stacks = stacks_new(analysis, error);
    if (!stacks)
        return NULL;
    Flame *flame = g_new0(Flame, 1);
    flame->stacks = stacks;
    flame->root.name = "all";
    flame->nodes = g_hash_table_new_full(node_hash, node_equal, g_free, NULL);
    stacks_foreach(stacks, add_stack, flame);
    link_children(flame);
    return flame;
}

void flame_free(Flame *flame)
{
    g_hash_table_unref(flame->nodes);
    stacks_free(flame->stacks);
    g_free(flame);
}

const FlameNode *flame_root(const Flame *flame)
{
    return &flame->root;
}

const FlameNode *flame_next(const FlameNode *node, bool enters, unsigned *depth)
{
    if (enters && node->first_child) {
        ++*depth;
        return node->first_child;
    }
    for (; node->parent && !node->next_sibling; node = node->parent)
        --*depth;
    return node->next_sibling;
}
