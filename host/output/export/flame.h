// All samples as one tree: tenants, then any container inside a guest, then processes, then frames
// from the outermost in.
#pragma once

#include "host/analysis/stacks.h"

typedef struct FlameNode {
    const struct FlameNode *parent;
    struct FlameNode *first_child; // by name, once the tree is built
    struct FlameNode *next_sibling;
    struct FlameNode *latest_child; // the last that a stack went through
    unsigned index;                 // 0 for the root, and higher than its parent's
    bool is_container;
    const char *name;
    const char *tenant_key; // of a tenant only, as is the kind
    const char *kind;
    const NamedFrame *frame; // of a frame only
    int64_t self;
    int64_t total;
} FlameNode;

typedef struct Flame Flame;

Flame *flame_new(Analysis *analysis, GError **error);
void flame_free(Flame *flame);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Flame, flame_free)

// For a caller that names the stacks itself. Such a tree is read by flame_nodes(), since its
// children are not linked. flame_add() gives the stack's innermost node, and borrows its names.
Flame *flame_new_empty(void);
const FlameNode *flame_add(Flame *flame, const NamedStack *stack);

// All but the root, in the order of their indexes.
const GPtrArray *flame_nodes(const Flame *flame);

// Its children are the tenants.
const FlameNode *flame_root(const Flame *flame);

// Walks the tree, parents first, without recursion: a recording can hold stacks of any depth.
// DEPTH, which is 0 at the root, follows along.
const FlameNode *flame_next(const FlameNode *node, unsigned *depth);
