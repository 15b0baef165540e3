#include "host/collect/bpf/type_copies.h"

typedef struct {
    struct btf *kernel;
    struct btf *module; // on top of the kernel's
    int outer;
    int inner;
} Types;

// struct unrelated { int x; };
// struct inner { const word values[3]; };
// struct outer { struct unrelated *pointer; union { struct inner first; int bits : 3; }; };
static Types make_types(void)
{
    struct btf *kernel = btf__new_empty();
    int number = btf__add_int(kernel, "int", 4, BTF_INT_SIGNED);
    int unrelated = btf__add_struct(kernel, "unrelated", 4);
    btf__add_field(kernel, "x", number, 0, 0);
    int word = btf__add_const(kernel, btf__add_typedef(kernel, "word", number));
    int values = btf__add_array(kernel, number, word, 3);
    int inner = btf__add_struct(kernel, "inner", 12);
    btf__add_field(kernel, "values", values, 0, 0);

    struct btf *module = btf__new_empty_split(kernel);
    int pointer = btf__add_ptr(module, unrelated);
    int either = btf__add_union(module, NULL, 12);
    btf__add_field(module, "first", inner, 0, 0);
    btf__add_field(module, "bits", number, 0, 3);
    int outer = btf__add_struct(module, "outer", 24);
    btf__add_field(module, "pointer", pointer, 0, 0);
    btf__add_field(module, NULL, either, 64, 0);
    return (Types){ kernel, module, outer, inner };
}

static void free_types(Types *types)
{
    btf__free(types->module);
    btf__free(types->kernel);
}

static const struct btf_type *member_type(const struct btf *btf, const struct btf_type *type, int i)
{
    return btf__type_by_id(btf, btf_members(type)[i].type);
}

static void test_a_copy_keeps_its_layout_and_leaves_out_what_it_points_at(void)
{
    Types types = make_types();
    TypeCopies copies = type_copies_new();
    int id = type_copies_add(&copies, types.module, types.outer);
    struct btf *few = type_copies_finish(&copies);
    free_types(&types);

    g_assert_cmpint(btf__find_by_name(few, "outer"), ==, id);
    g_assert_cmpint(btf__find_by_name(few, "unrelated"), <, 0);
    const struct btf_type *outer = btf__type_by_id(few, id), *either = member_type(few, outer, 1);
    g_assert_true(btf_is_ptr(member_type(few, outer, 0)));
    g_assert_cmpuint(btf_member_bit_offset(outer, 1), ==, 64);
    g_assert_cmpuint(btf_member_bitfield_size(either, 1), ==, 3);
    const struct btf_member *values = btf_members(member_type(few, either, 0));
    g_assert_cmpstr(btf__name_by_offset(few, values->name_off), ==, "values");
    g_assert_cmpint(btf__resolve_size(few, values->type), ==, 12);
    btf__free(few);
}

static void test_a_type_of_the_kernel_is_copied_once_though_a_module_holds_it(void)
{
    Types types = make_types();
    TypeCopies copies = type_copies_new();
    type_copies_add(&copies, types.module, types.outer);
    __u32 count = btf__type_cnt(copies.btf);
    int id = type_copies_add(&copies, types.kernel, types.inner);
    struct btf *few = type_copies_finish(&copies);

    g_assert_cmpuint(btf__type_cnt(few), ==, count);
    g_assert_cmpint(btf__find_by_name(few, "inner"), ==, id);
    btf__free(few);
    free_types(&types);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/type_copies/layout",
                    test_a_copy_keeps_its_layout_and_leaves_out_what_it_points_at);
    g_test_add_func("/type_copies/once",
                    test_a_type_of_the_kernel_is_copied_once_though_a_module_holds_it);
    return g_test_run();
}
