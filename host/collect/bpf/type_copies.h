// Gathers a few types from large BTFs into a small one, with all that decides their layout.
#pragma once

#include <bpf/btf.h>
#include <glib.h>

typedef struct {
    struct btf *btf;
    GHashTable *ids; // of the copies, by their originals
} TypeCopies;

TypeCopies type_copies_new(void);

// Copies a type unless it is there, and returns the copy's id. Pointers come to point at void.
int type_copies_add(TypeCopies *copies, const struct btf *from, __u32 id);

// The caller owns the result.
struct btf *type_copies_finish(TypeCopies *copies);
