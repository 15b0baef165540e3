// The call tree of each process, from its outermost function in. With --function, it has that
// function at its root, with its callers from there outward and its callees inward.
#include "host/analysis/nearest.h"
#include "host/analysis/stacks.h"
#include "host/analysis/views/view.h"

#include <math.h>
#include <string.h>

// Branches with a smaller part of the tree's samples are summed, which bounds the rows.
enum {
    LEAST_DIVISOR = 200,
    FEW_BRANCHES = 8, // but so many roots are always shown
};

typedef enum {
    ROOT,
    CALLER,
    CALLEE,
} Relation;

// Equal names are the same pointer, so a node is known by the bytes of its key.
typedef struct Node Node;
typedef struct {
    Node *parent;
    const NamedFrame *frame; // NULL for a process
    const char *tenant_key;
    const char *container;
    const char *process;
    uintptr_t relation;
} NodeKey;

struct Node {
    NodeKey key;
    const char *tenant;
    GPtrArray *children; // or NULL
    int64_t self;
    int64_t inclusive;
};

typedef struct {
    const char *function; // at the root, or NULL
    GHashTable *nodes;
    Node top; // its children are the roots
    int64_t all_samples;
    Table *table;
} Tree;

static guint hash_node(const void *data)
{
    const NodeKey *key = data;
    uintptr_t names = (uintptr_t)key->frame + (uintptr_t)key->tenant_key + (uintptr_t)key->process;
    return ((uintptr_t)key->parent * 31 + names) * UINT64_C(0x9e3779b97f4a7c15) >> 32;
}

static gboolean nodes_equal(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(NodeKey)) == 0;
}

static void free_node(void *data)
{
    Node *node = data;
    g_clear_pointer(&node->children, g_ptr_array_unref);
    g_free(node);
}

// With no FRAME the child is the stack's process.
static Node *descend(Tree *tree, Node *parent, Relation relation, const NamedStack *stack,
                     const NamedFrame *frame)
{
    bool is_in_process = !frame || !tree->function;
    NodeKey key = {
        parent,  frame, stack->tenant_key, stack->container, is_in_process ? stack->process : NULL,
        relation
    };
    Node *node = g_hash_table_lookup(tree->nodes, &key);
    if (!node) {
        node = g_memdup2(&(Node){ key, stack->tenant }, sizeof(Node));
        g_hash_table_add(tree->nodes, node);
        parent->children = parent->children ?: g_ptr_array_new();
        g_ptr_array_add(parent->children, node);
    }
    node->inclusive += stack->count;
    return node;
}

static void add_callees(Tree *tree, Node *node, const NamedStack *stack, unsigned first)
{
    tree->top.inclusive += stack->count;
    for (unsigned i = first; i < stack->depth; i++)
        node = descend(tree, node, CALLEE, stack, stack->frames[i]);
    node->self += stack->count;
}

// Where the function recurses, its innermost call is the root, and the others are among its
// callers.
static void add_around_function(Tree *tree, const NamedStack *stack)
{
    unsigned end = stack->depth;
    while (end > 0 && !g_str_equal(stack->frames[end - 1]->function, tree->function))
        end--;
    if (end == 0)
        return;
    Node *node = descend(tree, &tree->top, ROOT, stack, stack->frames[end - 1]);
    add_callees(tree, node, stack, end);
    for (unsigned i = end - 1; i-- > 0;)
        node = descend(tree, node, CALLER, stack, stack->frames[i]);
    descend(tree, node, CALLER, stack, NULL);
}

static void add_stack(const NamedStack *stack, void *data)
{
    Tree *tree = data;
    tree->all_samples += stack->count;
    if (tree->function)
        add_around_function(tree, stack);
    else
        add_callees(tree, descend(tree, &tree->top, ROOT, stack, NULL), stack, 0);
}

// Rows

static const char *node_name(const Node *node)
{
    return node->key.frame ? node->key.frame->function : node->key.process;
}

static int compare_nodes(const void *first, const void *second)
{
    const Node *a = *(Node *const *)first, *b = *(Node *const *)second;
    return (int)a->key.relation - (int)b->key.relation
               ?: (a->inclusive < b->inclusive) - (a->inclusive > b->inclusive)
               ?: strcmp(node_name(a), node_name(b));
}

static const char *introduce(const Tree *tree, const Node *node, unsigned depth)
{
    if (node->key.relation == CALLER)
        return !node->key.frame ? "in process " : depth == 1 ? "called by " : "<- ";
    return node->key.relation == ROOT || !tree->function ? "" : depth == 1 ? "calls " : "-> ";
}

static void add_row(Tree *tree, const Node *node, unsigned depth, const char *lines)
{
    static const char *const relations[] = { "root", "caller", "callee" };
    const NamedFrame *frame = node->key.frame, *above = node->key.parent->key.frame;
    g_autofree char *drawn =
        g_strconcat(lines, introduce(tree, node, depth), node_name(node), NULL);
    bool has_self = node->key.relation != CALLER;
    Table *table = tree->table;
    table_add_text(table, node->tenant);
    table_add_text(table, node->key.tenant_key);
    table_add_text(table, node->key.container);
    table_add_text(table, node->key.process);
    table_add_text(table, relations[node->key.relation]);
    table_add_figure(table, depth);
    table_add_text(table, frame ? frame->space : NULL);
    table_add_text(table, frame ? frame->module : NULL);
    table_add_text(table, frame ? frame->function : NULL);
    table_add_text(table, above ? above->function : NULL);
    table_add_figure(table, has_self ? node->self : UNKNOWN);
    table_add_figure(table, node->inclusive);
    table_add_real(table, has_self ? (double)node->self / tree->all_samples : NAN);
    table_add_real(table, (double)node->inclusive / tree->all_samples);
    table_add_text(table, drawn);
}

static bool is_small(const Tree *tree, const Node *node)
{
    return node->inclusive * LEAST_DIVISOR < tree->top.inclusive;
}

// Puts one leaf in place of the small children of each relation. Roots may be of any tenant.
static void sum_small_children(Tree *tree, Node *parent, Node others[CALLEE + 1])
{
    static const NamedFrame nameless = { .function = "[others]" };
    GPtrArray *children = parent->children;
    g_ptr_array_sort(children, compare_nodes);
    unsigned kept = 0;
    for (unsigned i = 0; i < children->len; i++) {
        Node *child = children->pdata[i], *sum = &others[child->key.relation];
        bool is_root = child->key.relation == ROOT;
        if (!is_small(tree, child) || (is_root && i < FEW_BRANCHES)) {
            children->pdata[kept++] = child;
            continue;
        }
        if (!sum->inclusive) {
            *sum = (Node){ parent->key, parent->tenant };
            sum->key.parent = parent;
            sum->key.frame = &nameless;
            sum->key.relation = child->key.relation;
            children->pdata[kept++] = sum;
        }
        sum->self = sum->inclusive += child->inclusive;
    }
    g_ptr_array_set_size(children, kept);
}

// An only child goes straight below its parent, so that a deep stack stays on the screen. The
// recursion is no deeper than a stack.
// NOLINTNEXTLINE(misc-no-recursion)
static void add_children(Tree *tree, Node *parent, unsigned depth, GString *lines)
{
    if (!parent->children)
        return;
    Node others[CALLEE + 1] = { 0 };
    sum_small_children(tree, parent, others);
    size_t length = lines->len;
    bool branches = depth == 1 || (depth > 1 && parent->children->len > 1);
    for (unsigned i = 0; i < parent->children->len; i++) {
        Node *child = parent->children->pdata[i];
        bool is_last = i + 1 == parent->children->len;
        g_string_append(lines, !branches ? "" : is_last ? "`- " : "|- ");
        add_row(tree, child, depth, lines->str);
        g_string_append(g_string_truncate(lines, length), !branches ? "" : is_last ? "   " : "|  ");
        add_children(tree, child, depth + 1, lines);
        g_string_truncate(lines, length);
    }
}

static void collect_names(const NamedStack *stack, void *names)
{
    for (unsigned i = 0; i < stack->depth; i++)
        g_hash_table_add(names, (char *)stack->frames[i]->function);
}

static void refuse_function(Stacks *stacks, const char *function, GError **error)
{
    g_autoptr(GHashTable) known = g_hash_table_new(NULL, NULL);
    stacks_foreach(stacks, collect_names, known);
    g_autofree const char **names = (const char **)g_hash_table_get_keys_as_array(known, NULL);
    g_autofree char *guess = nearest_guess(function, names);
    g_set_error(error, ANALYSIS_ERROR, 0,
                "%s: no sample that passes the filters is in it" HINT "%s", function,
                guess ?: "--view functions lists the functions");
}

static Table *callers_compute(Analysis *analysis, GError **error)
{
    g_autoptr(Table) table =
        analysis_table(analysis, "callers",
                       COLUMNS("tenant", "tenant_key", "container", "process", "relation", "depth",
                               "space", "module", "function", "parent", "self_samples",
                               "inclusive_samples", "self_fraction", "inclusive_fraction", "tree"));
    g_autoptr(Stacks) stacks = stacks_new(analysis, error);
    if (!stacks || !stacks_warn(analysis, table, error))
        return NULL;
    g_autoptr(GHashTable) nodes = g_hash_table_new_full(hash_node, nodes_equal, free_node, NULL);
    g_autoptr(GPtrArray) roots = g_ptr_array_new();
    Tree tree = { analysis_filter(analysis)->function, nodes, { .children = roots }, 0, table };
    stacks_foreach(stacks, add_stack, &tree);
    if (tree.all_samples > 0 && roots->len == 0) {
        refuse_function(stacks, tree.function, error);
        return NULL;
    }
    g_autoptr(GString) lines = g_string_new(NULL);
    add_children(&tree, &tree.top, 0, lines);
    return g_steal_pointer(&table);
}

// clang-format off
DEFINE_VIEW(callers, "the call tree, or the callers and callees of a --function",
    ROWS(.compute = callers_compute, OF_SAMPLES, .when_empty = ONLY_IDLE),
    LAYOUT(
        { "inclusive_fraction", "TOTAL" },
        { "self_fraction", "SELF" },
        { "tenant", "TENANT" },
        { "container", "CONTAINER", .is_minor = true },
        { "tree", "CALLS" },
        { "module", "MODULE", .is_minor = true }),
    DIFF(
        "SELECT 1 FROM sample LIMIT 1",
        { "tenant", "container", "process", "parent", "function" },
        { { "self_samples", "cpu_fraction", SAMPLES_IN_CPUS } },
        LAYOUT(A_B_CHANGE("cpu_fraction", "CPU"), { "tenant", "TENANT" },
               { "container", "CONTAINER", .is_minor = true }, { "process", "PROCESS" },
               { "parent", "CALLER" }, { "function", "FUNCTION" })),
    NOT_IN_TOP, // it has a page of its own there
    NOT_ON_PAGE,
    NO_METRICS);
