#include "host/collect/bpf/kernel_types.h"

#include "host/collect/bpf/type_copies.h"

typedef struct {
    const char *module;
    struct btf *btf;
    GHashTable *ids; // of the structs, unions, enums and typedefs: a GSList for each name
} Types;

static Types kernel;
static Types modules[] = { { "kvm" }, { "kvm_amd" } }; // those whose types our programs use

static bool is_indexed(const struct btf_type *type)
{
    return type->name_off &&
           (btf_is_composite(type) || btf_is_any_enum(type) || btf_is_typedef(type));
}

static void index_types(Types *types, __u32 first_id)
{
    types->ids = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, (GDestroyNotify)g_slist_free);
    for (__u32 id = first_id, end = btf__type_cnt(types->btf); id < end; id++) {
        const struct btf_type *type = btf__type_by_id(types->btf, id);
        if (!is_indexed(type))
            continue;
        const char *name = btf__name_by_offset(types->btf, type->name_off);
        GSList *before = g_hash_table_lookup(types->ids, name);
        GSList *after = g_slist_append(before, GUINT_TO_POINTER(id));
        if (!before)
            g_hash_table_insert(types->ids, (char *)name, after);
    }
}

static bool read_kernel(void)
{
    if (!kernel.btf && (kernel.btf = btf__parse_raw(BTF_PATH)))
        index_types(&kernel, 1);
    return kernel.btf;
}

static void read_module(Types *types)
{
    if (!types->btf && kernel_has_module_types(types->module) &&
        (types->btf = btf__load_module_btf(types->module, kernel.btf)))
        index_types(types, btf__type_cnt(kernel.btf));
}

static const GSList *ids_named(const Types *types, const char *name)
{
    return types->btf ? g_hash_table_lookup(types->ids, name) : NULL;
}

// 0 if there is none.
static __u32 find_id(const char *name, unsigned kind)
{
    read_kernel();
    for (const GSList *each = ids_named(&kernel, name); each; each = each->next)
        if (btf_kind(btf__type_by_id(kernel.btf, GPOINTER_TO_UINT(each->data))) == kind)
            return GPOINTER_TO_UINT(each->data);
    return 0;
}

static const struct btf_type *find_type(const char *name, unsigned kind)
{
    __u32 id = find_id(name, kind);
    return id ? btf__type_by_id(kernel.btf, id) : NULL;
}

static const struct btf_member *find_member(const struct btf_type *type, const char *field)
{
    const struct btf_member *members = btf_members(type), *found = NULL;
    for (int i = 0; !found && i < btf_vlen(type); i++) {
        const char *name = btf__name_by_offset(kernel.btf, members[i].name_off);
        const struct btf_type *inner = btf__type_by_id(kernel.btf, members[i].type);
        if (g_str_equal(name, field))
            found = &members[i];
        else if (!*name && btf_is_composite(inner))
            found = find_member(inner, field);
    }
    return found;
}

bool kernel_has_field(const char *struct_name, const char *field)
{
    const struct btf_type *type = find_type(struct_name, BTF_KIND_STRUCT);
    return type && find_member(type, field);
}

// On PREEMPT_RT a spinlock_t is a struct around an rt_mutex, or later an rt_mutex_base.
static bool holds_rt_mutex(const struct btf_type *type)
{
    if (!type || !btf_is_composite(type))
        return false;
    if (g_str_has_prefix(btf__name_by_offset(kernel.btf, type->name_off), "rt_mutex"))
        return true;
    for (int i = 0; i < btf_vlen(type); i++) {
        int id = btf__resolve_type(kernel.btf, btf_members(type)[i].type);
        if (id > 0 && holds_rt_mutex(btf__type_by_id(kernel.btf, id)))
            return true;
    }
    return false;
}

// The ring's other members are no guide: its wait queue has a sleeping lock on any PREEMPT_RT.
bool kernel_ring_lock_sleeps(void)
{
    const struct btf_type *ring = find_type("bpf_ringbuf", BTF_KIND_STRUCT);
    const struct btf_member *lock = ring ? find_member(ring, "spinlock") : NULL;
    int id = lock ? btf__resolve_type(kernel.btf, lock->type) : -1;
    return id > 0 && holds_rt_mutex(btf__type_by_id(kernel.btf, id));
}

bool kernel_has_function(const char *name)
{
    return read_kernel() && btf__find_by_name_kind(kernel.btf, name, BTF_KIND_FUNC) > 0;
}

bool kernel_has_tracepoint(const char *name)
{
    g_autofree char *type_name = g_strconcat("btf_trace_", name, NULL);
    return find_type(type_name, BTF_KIND_TYPEDEF);
}

bool kernel_has_module_types(const char *module)
{
    g_autofree char *path = g_strconcat(BTF_FOLDER, module, NULL);
    return g_file_test(path, G_FILE_TEST_IS_REGULAR);
}

char **kernel_enum_names(const char *name)
{
    const struct btf_type *type = find_type(name, BTF_KIND_ENUM);
    int count = type ? btf_vlen(type) : 0;
    const char **names = g_new0(const char *, count + 1);
    for (int i = 0; i < count; i++) {
        const struct btf_enum *item = &btf_enum(type)[i];
        if (item->val >= 0 && item->val < count)
            names[item->val] = btf__name_by_offset(kernel.btf, item->name_off);
    }
    char **copy = g_strdupv((char **)names);
    g_free(names);
    return copy;
}

// Returns whether TYPES has any of that name.
static bool copy_named(TypeCopies *copies, const Types *types, const char *name)
{
    const GSList *ids = ids_named(types, name);
    for (const GSList *each = ids; each; each = each->next)
        type_copies_add(copies, types->btf, GPOINTER_TO_UINT(each->data));
    return ids;
}

// As libbpf does, this takes a flavour by its name up to "___", and prefers the kernel's own types.
static void copy_counterparts(TypeCopies *copies, const char *local_name)
{
    const char *flavour = strstr(local_name, "___");
    g_autofree char *name =
        g_strndup(local_name, flavour ? (size_t)(flavour - local_name) : strlen(local_name));
    if (!copy_named(copies, &kernel, name))
        for (size_t i = 0; i < G_N_ELEMENTS(modules); i++)
            copy_named(copies, &modules[i], name);
}

struct btf *kernel_types_for(const struct btf *local)
{
    if (!read_kernel())
        return NULL;
    for (size_t i = 0; i < G_N_ELEMENTS(modules); i++)
        read_module(&modules[i]);

    TypeCopies copies = type_copies_new();
    for (__u32 id = 1; id < btf__type_cnt(local); id++) {
        const struct btf_type *type = btf__type_by_id(local, id);
        if (is_indexed(type))
            copy_counterparts(&copies, btf__name_by_offset(local, type->name_off));
    }
    struct btf *few = type_copies_finish(&copies);
    btf__add_enum(few, "kernel_type_id", sizeof(__u32));
    btf__add_enum_value(few, "TIMESPEC_TYPE_ID", find_id("__kernel_timespec", BTF_KIND_STRUCT));
    return few;
}

static void forget(Types *types)
{
    g_clear_pointer(&types->ids, g_hash_table_unref);
    g_clear_pointer(&types->btf, btf__free);
}

void kernel_forget_types(void)
{
    for (size_t i = 0; i < G_N_ELEMENTS(modules); i++)
        forget(&modules[i]);
    forget(&kernel);
}
