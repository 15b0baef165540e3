#include "mapping/cgroup_path.h"

#include <string.h>

enum {
    LONG_ID_DIGITS = 64,
    SHORT_ID_DIGITS = 12
};

typedef enum {
    ID_ANY,
    ID_HEX,     // 64 hexadecimal digits
    ID_NUMBER,  // decimal digits
    ID_ESCAPED, // systemd's \xNN escapes
    ID_MACHINE, // the same, after libvirt's "NUMBER-"
    ID_WHOLE,   // anything, and the prefix and suffix are part of the id
} IdShape;

// Matches one part of a path: PREFIX, an id, SUFFIX; below the parts PARENT and GRANDPARENT.
typedef struct {
    TenantKind kind;
    IdShape shape;
    const char *runtime;
    const char *prefix;
    const char *suffix;
    const char *parent;
    const char *grandparent;
} Rule;

// The first match decides.
static const Rule rules[] = {
    // A container's monitor is not the container.
    { TENANT_SERVICE, ID_WHOLE, "podman", .prefix = "libpod-conmon-" },
    { TENANT_SERVICE, ID_WHOLE, "cri-o", .prefix = "crio-conmon-" },
    { TENANT_SERVICE, ID_WHOLE, "lxc", .prefix = "lxc.monitor." },

    { TENANT_VM, ID_MACHINE, LIBVIRT_QEMU, .prefix = "machine-qemu\\x2d", .suffix = ".scope" },
    { TENANT_VM, ID_MACHINE, LIBVIRT_QEMU, .prefix = "qemu-", .suffix = ".libvirt-qemu" },
    { TENANT_VM, ID_ANY, LIBVIRT_QEMU, .suffix = ".libvirt-qemu" },
    { TENANT_VM, ID_ANY, LIBVIRT_QEMU, .parent = "qemu", .grandparent = "libvirt" },
    { TENANT_VM, ID_NUMBER, "proxmox", .suffix = ".scope", .parent = "qemu.slice" },
    { TENANT_VM, ID_HEX, "kata", .parent = "kata_overhead" },
    { TENANT_VM, ID_ANY, "firecracker", .parent = "firecracker" },

    { TENANT_CONTAINER, ID_HEX, "docker", .parent = "docker" },
    { TENANT_CONTAINER, ID_HEX, "docker", .parent = "lxc" },
    { TENANT_CONTAINER, ID_HEX, "docker", .prefix = "docker-", .suffix = ".scope" },
    { TENANT_CONTAINER, ID_HEX, "podman", .prefix = "libpod-", .suffix = ".scope" },
    { TENANT_CONTAINER, ID_HEX, "podman", .prefix = "libpod-" },
    { TENANT_CONTAINER, ID_HEX, "podman", .prefix = "libpod-payload-" },
    { TENANT_CONTAINER, ID_HEX, "containerd", .prefix = "cri-containerd-", .suffix = ".scope" },
    { TENANT_CONTAINER, ID_HEX, "containerd", .prefix = "nerdctl-", .suffix = ".scope" },
    { TENANT_CONTAINER, ID_HEX, "cri-o", .prefix = "crio-", .suffix = ".scope" },
    { TENANT_CONTAINER, ID_HEX, "cri-o", .prefix = "crio-" },
    { TENANT_CONTAINER, ID_HEX, "kata", .prefix = "kata_" },
    { TENANT_CONTAINER, ID_ANY, "lxc", .prefix = "lxc.payload." },
    { TENANT_CONTAINER, ID_ANY, "lxc", .parent = "lxc.payload" },
    { TENANT_CONTAINER, ID_ANY, "lxc", .parent = "lxc" },
    { TENANT_CONTAINER, ID_MACHINE, "libvirt-lxc", .prefix = "machine-lxc\\x2d",
      .suffix = ".scope" },
    { TENANT_CONTAINER, ID_MACHINE, "libvirt-lxc", .prefix = "lxc-", .suffix = ".libvirt-lxc" },
    { TENANT_CONTAINER, ID_ESCAPED, "nspawn", .prefix = "systemd-nspawn@", .suffix = ".service" },
    { TENANT_CONTAINER, ID_ESCAPED, "nspawn", .prefix = "machine-", .suffix = ".scope" },
    { TENANT_CONTAINER, ID_ANY, "ecs", .grandparent = "ecs" },
    { TENANT_CONTAINER, ID_ANY, "garden", .parent = "garden" },
    { TENANT_CONTAINER, ID_HEX, UNKNOWN_RUNTIME },
};

// One part of the path, and what is known from those before it.
typedef struct {
    const char *name;
    const char *parent;
    const char *grandparent;
    size_t end;
    bool is_in_kubepods;
    int64_t delegate_uid;
} Part;

static bool is_long_id(const char *id)
{
    return strlen(id) == LONG_ID_DIGITS && strspn(id, "0123456789abcdef") == LONG_ID_DIGITS;
}

// Copies what stands between PREFIX and SUFFIX, either of which may be NULL.
static bool take_between(const char *name, const char *prefix, const char *suffix, char *id)
{
    if ((prefix && !g_str_has_prefix(name, prefix)) || (suffix && !g_str_has_suffix(name, suffix)))
        return false;
    size_t start = prefix ? strlen(prefix) : 0;
    size_t end = strlen(name) - (suffix ? strlen(suffix) : 0);
    if (end <= start)
        return false;
    g_strlcpy(id, name + start, MIN(end - start + 1, (size_t)MAX_OWNER_ID_BYTES));
    return true;
}

static void unescape(char *id)
{
    char *out = id;
    for (const char *in = id; *in; out++) {
        bool is_escape = g_str_has_prefix(in, "\\x") && g_ascii_isxdigit(in[2]) &&
                         g_ascii_isxdigit(in[3]) && !g_str_has_prefix(in, "\\x00");
        *out = *in;
        if (is_escape)
            *out = (char)(g_ascii_xdigit_value(in[2]) * 16 + g_ascii_xdigit_value(in[3]));
        in += is_escape ? 4 : 1;
    }
    *out = '\0';
}

static void drop_machine_number(char *id)
{
    size_t digits = strspn(id, "0123456789");
    if (digits > 0 && id[digits] == '-' && id[digits + 1])
        memmove(id, id + digits + 1, strlen(id + digits));
}

static bool rule_matches(const Rule *rule, const Part *part, char *id)
{
    if ((rule->parent && !g_str_equal(rule->parent, part->parent)) ||
        (rule->grandparent && !g_str_equal(rule->grandparent, part->grandparent)) ||
        !take_between(part->name, rule->prefix, rule->suffix, id))
        return false;

    switch (rule->shape) {
    case ID_HEX:
        return is_long_id(id);
    case ID_NUMBER:
        return strspn(id, "0123456789") == strlen(id);
    case ID_ESCAPED:
        unescape(id);
        break;
    case ID_MACHINE:
        unescape(id);
        drop_machine_number(id);
        break;
    case ID_WHOLE:
        g_strlcpy(id, part->name, MAX_OWNER_ID_BYTES);
        break;
    case ID_ANY:
        break;
    }
    return true;
}

// A runtime that is given systemd's "SLICE:PREFIX:ID" but makes cgroups itself uses it as a name.
static char *colons_as_scope(const char *name)
{
    const char *slice_end = strstr(name, ".slice:");
    if (!slice_end)
        return NULL;
    return g_strdelimit(g_strconcat(slice_end + strlen(".slice:"), ".scope", NULL), ":", '-');
}

static bool match_rules(Part part, CgroupOwner *owner)
{
    g_autofree char *scope = colons_as_scope(part.name);
    if (scope)
        part.name = scope;
    for (const Rule *rule = rules; rule < rules + G_N_ELEMENTS(rules); rule++) {
        if (rule_matches(rule, &part, owner->id)) {
            owner->kind = rule->kind;
            owner->runtime = rule->runtime;
            return true;
        }
    }
    return false;
}

static bool match_pod(const Part *part, char *id)
{
    if (!part->is_in_kubepods)
        return false;
    const char *in_slice = g_strrstr(part->name, "-pod");
    if (!take_between(part->name, "pod", NULL, id) &&
        !(in_slice && take_between(in_slice, "-pod", ".slice", id)))
        return false;
    g_strdelimit(id, "_", '-');
    return true;
}

// Pods and services own whatever no container or VM below them claims.
static void match_fallback(Part *part, CgroupOwner *fallback)
{
    CgroupOwner owner = { .path_length = part->end, .delegate_uid = part->delegate_uid };
    if (part->delegate_uid >= 0)
        return;
    if (take_between(part->name, "user@", ".service", owner.id)) {
        part->delegate_uid = (uint32_t)g_ascii_strtoull(owner.id, NULL, 10);
    } else if (fallback->kind != TENANT_CONTAINER && match_pod(part, owner.id)) {
        owner.kind = TENANT_CONTAINER;
        owner.runtime = POD_RUNTIME;
        *fallback = owner;
    } else if (fallback->kind == TENANT_HOST && g_str_has_suffix(part->name, ".service")) {
        owner.kind = TENANT_SERVICE;
        owner.runtime = "systemd";
        g_strlcpy(owner.id, part->name, sizeof owner.id);
        *fallback = owner;
    } else if (fallback->kind == TENANT_HOST &&
               (g_str_has_suffix(part->name, ".slice") || g_str_has_suffix(part->name, ".scope"))) {
        fallback->runtime = "systemd";
    }
}

// Whoever may make cgroups below a container, or below a user's manager, chooses their names. So
// these can be containers of theirs, but never a VM or a service.
static bool may_add(const CgroupOwners *result, const CgroupOwner *owner)
{
    if (result->count == 0)
        return owner->kind == TENANT_CONTAINER || owner->delegate_uid < 0;
    const CgroupOwner *outer = &result->owners[result->count - 1];
    return result->count < MAX_CGROUP_OWNERS && outer->kind == TENANT_CONTAINER &&
           owner->kind == TENANT_CONTAINER && !g_str_equal(outer->id, owner->id);
}

void cgroup_path_classify(const char *path, CgroupOwners *result)
{
    CgroupOwner fallback = { .kind = TENANT_HOST, .runtime = "none", .delegate_uid = -1 };
    Part part = { .parent = "", .grandparent = "", .delegate_uid = -1 };
    result->count = 0;

    g_autofree char *copy = g_strdup(path);
    for (char *rest = copy; (part.name = strsep(&rest, "/"));) {
        if (!*part.name || g_str_equal(part.name, ".."))
            continue;
        part.end = (size_t)(part.name - copy) + strlen(part.name);
        CgroupOwner owner = { .path_length = part.end, .delegate_uid = part.delegate_uid };
        if (match_rules(part, &owner) && may_add(result, &owner)) {
            result->owners[result->count++] = owner;
            // A container that is called "docker" is not Docker's parent cgroup.
            part.parent = part.grandparent = "";
            continue;
        }
        match_fallback(&part, &fallback);
        part.is_in_kubepods |= strstr(part.name, "kubepods") != NULL;
        part.grandparent = part.parent;
        part.parent = part.name;
    }
    if (result->count == 0)
        result->owners[result->count++] = fallback;
}

char *cgroup_owner_short_name(const CgroupOwner *owner)
{
    if (owner->kind == TENANT_HOST)
        return g_strdup("host");
    return is_long_id(owner->id) ? g_strndup(owner->id, SHORT_ID_DIGITS) : g_strdup(owner->id);
}
