// All samples as one tree: tenants, then their processes, then frames from the outermost in.
#pragma once

#include "host/analysis/stacks.h"

typedef struct FlameNode {
    const struct FlameNode *parent;
    struct FlameNode *first_child; // by name, once the tree is built
    struct FlameNode *next_sibling;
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

// Its children are the tenants.
const FlameNode *flame_root(const Flame *flame);

// Walks the tree, parents first, without recursion: a recording can hold stacks of any depth.
// DEPTH, which is 0 at the root, follows along. With ENTERS false, NODE's children are passed over.
const FlameNode *flame_next(const FlameNode *node, bool enters, unsigned *depth);
