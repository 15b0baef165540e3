#include "host/collect/bpf/type_copies.h"

TypeCopies type_copies_new(void)
{
    TypeCopies copies = { btf__new_empty(), g_hash_table_new(NULL, NULL) };
    g_assert(copies.btf); // or memory has run out
    return copies;
}

// The result lasts only until the next type is added.
static struct btf_type *copy_at(const TypeCopies *copies, int id)
{
    return (struct btf_type *)btf__type_by_id(copies->btf, id);
}

// A fresh copy still has the ids of the BTF that it came from.
static void add_parts(TypeCopies *copies, const struct btf *from, const struct btf_type *type,
                      int copy)
{
    if (btf_is_composite(type)) {
        for (int i = 0; i < btf_vlen(type); i++) {
            int member = type_copies_add(copies, from, btf_members(type)[i].type);
            btf_members(copy_at(copies, copy))[i].type = member;
        }
    } else if (btf_is_array(type)) {
        struct btf_array array = *btf_array(type);
        array.type = type_copies_add(copies, from, array.type);
        array.index_type = type_copies_add(copies, from, array.index_type);
        *btf_array(copy_at(copies, copy)) = array;
    } else if (btf_is_typedef(type) || btf_is_mod(type)) {
        int target = type_copies_add(copies, from, type->type);
        copy_at(copies, copy)->type = target;
    } else if (btf_is_ptr(type)) {
        copy_at(copies, copy)->type = 0;
    }
}

int type_copies_add(TypeCopies *copies, const struct btf *from, __u32 id)
{
    const struct btf_type *type = btf__type_by_id(from, id);
    if (!type || btf_is_void(type) || btf_is_func_proto(type))
        return 0;
    int copy = GPOINTER_TO_INT(g_hash_table_lookup(copies->ids, type));
    if (copy)
        return copy;
    copy = btf__add_type(copies->btf, from, type);
    g_assert(copy > 0);
    g_hash_table_insert(copies->ids, (void *)type, GINT_TO_POINTER(copy));
    add_parts(copies, from, type, copy);
    return copy;
}

struct btf *type_copies_finish(TypeCopies *copies)
{
    g_hash_table_unref(copies->ids);
    return copies->btf;
}
