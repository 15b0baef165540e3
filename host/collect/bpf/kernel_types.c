#include "host/collect/bpf/kernel_types.h"

#include <bpf/btf.h>
#include <glib.h>

static struct btf *kernel_types;

static const struct btf_type *find_type(const char *name, unsigned kind)
{
    if (!kernel_types)
        kernel_types = btf__parse_raw(BTF_PATH);
    int id = kernel_types ? btf__find_by_name_kind(kernel_types, name, kind) : -1;
    return id > 0 ? btf__type_by_id(kernel_types, id) : NULL;
}

static const struct btf_member *find_member(const struct btf_type *type, const char *field)
{
    const struct btf_member *members = btf_members(type), *found = NULL;
    for (int i = 0; !found && i < btf_vlen(type); i++) {
        const char *name = btf__name_by_offset(kernel_types, members[i].name_off);
        const struct btf_type *inner = btf__type_by_id(kernel_types, members[i].type);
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
    if (g_str_has_prefix(btf__name_by_offset(kernel_types, type->name_off), "rt_mutex"))
        return true;
    for (int i = 0; i < btf_vlen(type); i++) {
        int id = btf__resolve_type(kernel_types, btf_members(type)[i].type);
        if (id > 0 && holds_rt_mutex(btf__type_by_id(kernel_types, id)))
            return true;
    }
    return false;
}

// The ring's other members are no guide: its wait queue has a sleeping lock on any PREEMPT_RT.
bool kernel_ring_lock_sleeps(void)
{
    const struct btf_type *ring = find_type("bpf_ringbuf", BTF_KIND_STRUCT);
    const struct btf_member *lock = ring ? find_member(ring, "spinlock") : NULL;
    int id = lock ? btf__resolve_type(kernel_types, lock->type) : -1;
    return id > 0 && holds_rt_mutex(btf__type_by_id(kernel_types, id));
}

bool kernel_has_function(const char *name)
{
    return find_type(name, BTF_KIND_FUNC);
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
            names[item->val] = btf__name_by_offset(kernel_types, item->name_off);
    }
    char **copy = g_strdupv((char **)names);
    g_free(names);
    return copy;
}

void kernel_forget_types(void)
{
    g_clear_pointer(&kernel_types, btf__free);
}
