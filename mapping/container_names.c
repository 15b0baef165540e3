#include "mapping/container_names.h"

#include "mapping/process.h"

#include <json.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    MAX_JSON_BYTES = 16 << 20,
    MAX_USER_JSON_BYTES = 256 << 10, // hostile JSON can take 300 times its size to parse
    MAX_NAME_BYTES = 512,
    MAX_FOLDER_ENTRIES = 64
};

#define STORAGE_FOLDER "var/lib/containers/storage"

G_DEFINE_AUTOPTR_CLEANUP_FUNC(json_object, json_object_put)

// The files of the host's runtimes, or of one user's rootless ones.
typedef struct {
    Root *root; // NULL if it cannot be opened
    size_t max_json_bytes;
    char *docker_folder;
    const char *storage_folder; // of containers/storage, which Podman and CRI-O share
    GHashTable *listed_names;   // what its lists held when last read: id -> name
    uint64_t lists_stamp;
} Store;

struct ContainerNames {
    Store host;
};

static json_object *read_json(const Store *store, const char *path)
{
    g_autofree char *text = root_read(store->root, path, store->max_json_bytes, NULL, NULL);
    return text ? json_tokener_parse(text) : NULL;
}

static const char *as_text(json_object *value)
{
    bool is_text = json_object_is_type(value, json_type_string) &&
                   *json_object_get_string(value) != '\0' &&
                   json_object_get_string_len(value) <= MAX_NAME_BYTES;
    return is_text ? json_object_get_string(value) : NULL;
}

static json_object *member(json_object *object, const char *key)
{
    json_object *value = NULL;
    json_object_object_get_ex(object, key, &value);
    return value;
}

static size_t length_of(json_object *array)
{
    return json_object_is_type(array, json_type_array) ? json_object_array_length(array) : 0;
}

// CRI-O and cri-dockerd call a container k8s_CONTAINER_POD_NAMESPACE_UID_ATTEMPT.
static char *tidy_name(const char *name)
{
    if (!name)
        return NULL;
    name += name[0] == '/' && name[1];
    g_auto(GStrv) parts = g_strsplit(name, "_", 0);
    if (g_strv_length(parts) != 6 || !g_str_equal(parts[0], "k8s"))
        return g_strdup(name);
    return g_strjoin("/", parts[3], parts[2], g_str_equal(parts[1], "POD") ? NULL : parts[1], NULL);
}

static char *name_from_docker(const Store *store, const char *container_folder)
{
    g_autofree char *path = g_build_filename(container_folder, "config.v2.json", NULL);
    g_autoptr(json_object) config = read_json(store, path);
    return tidy_name(as_text(member(config, "Name")));
}

static char *find_in_docker(Store *store, const char *id)
{
    g_autofree char *folder = g_build_filename(store->docker_folder, "containers", id, NULL);
    return name_from_docker(store, folder);
}

static uint64_t stamp_of(const Root *root, const char *path)
{
    int fd = root_open(root, path, NULL);
    if (fd < 0)
        return 0;
    struct stat status = { 0 };
    fstat(fd, &status);
    close(fd);
    return status.st_ino + (uint64_t)status.st_size + (uint64_t)status.st_mtim.tv_nsec +
           (uint64_t)status.st_mtim.tv_sec * 1000000000;
}

static void read_list(Store *store, const char *path)
{
    g_autoptr(json_object) list = read_json(store, path);
    for (size_t i = 0; i < length_of(list); i++) {
        json_object *container = json_object_array_get_idx(list, i);
        json_object *names = member(container, "names");
        const char *id = as_text(member(container, "id"));
        if (id && length_of(names) > 0)
            g_hash_table_insert(store->listed_names, g_strdup(id),
                                tidy_name(as_text(json_object_array_get_idx(names, 0))));
    }
}

// One list names every container of a storage driver, so it is parsed again only when it has
// changed.
static void update_lists(Store *store)
{
    static const char *const lists[] = { "containers.json", "volatile-containers.json" };
    g_auto(GStrv) entries = root_list(store->root, store->storage_folder, MAX_FOLDER_ENTRIES);
    g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
    uint64_t stamp = 0;
    for (char **entry = entries; entry && *entry; entry++) {
        for (size_t i = 0; i < G_N_ELEMENTS(lists) && g_str_has_suffix(*entry, "-containers");
             i++) {
            char *path = g_build_filename(store->storage_folder, *entry, lists[i], NULL);
            g_ptr_array_add(paths, path);
            stamp += stamp_of(store->root, path);
        }
    }
    if (stamp == store->lists_stamp)
        return;
    store->lists_stamp = stamp;
    g_hash_table_remove_all(store->listed_names);
    for (unsigned i = 0; i < paths->len; i++)
        read_list(store, paths->pdata[i]);
}

static char *find_in_storage(Store *store, const char *id)
{
    if (!g_hash_table_contains(store->listed_names, id))
        update_lists(store);
    return g_strdup(g_hash_table_lookup(store->listed_names, id));
}

static json_object *read_bundle(const Store *store, const char *bundle)
{
    g_autofree char *path = g_build_filename(bundle, "config.json", NULL);
    return read_json(store, path);
}

static char *name_from_annotations(json_object *bundle)
{
    json_object *notes = member(bundle, "annotations");
    const char *space = as_text(member(notes, "io.kubernetes.cri.sandbox-namespace"));
    const char *pod = as_text(member(notes, "io.kubernetes.cri.sandbox-name"));
    const char *container = as_text(member(notes, "io.kubernetes.cri.container-name"));
    if (space && pod)
        return g_strjoin("/", space, pod, container, NULL);
    return g_strdup(container ? container : as_text(member(notes, "nerdctl/name")));
}

// Docker mounts etc/hostname and the like from the folder in which it keeps the container.
static char *name_from_mounts(const Store *store, json_object *bundle, const char *id)
{
    g_autofree char *ending = g_strconcat("/containers/", id, NULL);
    json_object *mounts = member(bundle, "mounts");
    for (size_t i = 0; i < length_of(mounts); i++) {
        const char *source = as_text(member(json_object_array_get_idx(mounts, i), "source"));
        g_autofree char *folder = g_path_get_dirname(source ? source : "");
        if (g_str_has_suffix(folder, ending))
            return name_from_docker(store, folder);
    }
    return NULL;
}

static char *find_in_containerd(Store *store, const char *id)
{
    static const char *const folders[] = {
        "run/containerd/io.containerd.runtime.v2.task",
        "run/k3s/containerd/io.containerd.runtime.v2.task",
        "run/k0s/containerd/io.containerd.runtime.v2.task",
        "var/snap/microk8s/common/run/containerd/io.containerd.runtime.v2.task",
    };
    for (size_t i = 0; i < G_N_ELEMENTS(folders); i++) {
        g_auto(GStrv) spaces = root_list(store->root, folders[i], MAX_FOLDER_ENTRIES);
        for (char **space = spaces; space && *space; space++) {
            g_autofree char *path = g_build_filename(folders[i], *space, id, NULL);
            g_autoptr(json_object) bundle = read_bundle(store, path);
            char *name = name_from_annotations(bundle);
            if (name)
                return name;
        }
    }
    return NULL;
}

typedef struct {
    const char *runtime;
    char *(*find)(Store *store, const char *id);
} Finder;

static const Finder finders[] = {
    { "docker", find_in_docker },   { "containerd", find_in_containerd },
    { "podman", find_in_storage },  { "cri-o", find_in_storage },
    { "kata", find_in_containerd },
};

static bool may_know(const Finder *finder, const CgroupOwner *owner)
{
    return owner->kind == TENANT_CONTAINER && (g_str_equal(owner->runtime, UNKNOWN_RUNTIME) ||
                                               g_str_equal(owner->runtime, finder->runtime));
}

static bool has_finder(const CgroupOwner *owner)
{
    for (size_t i = 0; i < G_N_ELEMENTS(finders); i++) {
        if (may_know(&finders[i], owner))
            return true;
    }
    return false;
}

static char *store_find(Store *store, const CgroupOwner *owner, const char **runtime)
{
    for (size_t i = 0; store->root && i < G_N_ELEMENTS(finders); i++) {
        char *name = may_know(&finders[i], owner) ? finders[i].find(store, owner->id) : NULL;
        if (name) {
            *runtime = finders[i].runtime;
            return name;
        }
    }
    return NULL;
}

static Store store_open(const char *directory, const char *storage_folder, size_t max_json_bytes)
{
    return (Store){
        .root = root_new_confined(directory, NULL),
        .max_json_bytes = max_json_bytes,
        .storage_folder = storage_folder,
        .listed_names = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
    };
}

static void store_clear(Store *store)
{
    root_free(store->root);
    g_free(store->docker_folder);
    g_hash_table_unref(store->listed_names);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Store, store_clear)

static char *find_docker_folder(const Store *store)
{
    static const char snap_folder[] = "var/snap/docker/common/var-lib-docker";

    g_autoptr(json_object) settings = read_json(store, "etc/docker/daemon.json");
    const char *chosen = as_text(member(settings, "data-root"));
    if (chosen)
        return g_strdup(chosen);
    g_auto(GStrv) in_snap = root_list(store->root, snap_folder, 1);
    return g_strdup(in_snap ? snap_folder : "var/lib/docker");
}

ContainerNames *container_names_new(const char *root)
{
    ContainerNames *names = g_new0(ContainerNames, 1);
    g_autofree char *directory = g_strconcat(root, "/", NULL);
    names->host = store_open(directory, STORAGE_FOLDER, MAX_JSON_BYTES);
    if (names->host.root)
        names->host.docker_folder = find_docker_folder(&names->host);
    return names;
}

void container_names_free(ContainerNames *names)
{
    store_clear(&names->host);
    g_free(names);
}

// A container chooses the names of the cgroups inside it, and a user those of theirs. So neither
// are looked up among the host's containers, whose ids they could copy.
OwnerName container_names_choose(ContainerNames *names, const CgroupOwner *owner,
                                 const char *parent)
{
    OwnerName chosen = { .runtime = owner->runtime };
    g_autofree char *short_name = cgroup_owner_short_name(owner);
    if (parent)
        chosen.name = g_strjoin("/", parent, short_name, NULL);
    else if (owner->delegate_uid < 0)
        chosen.name = store_find(&names->host, owner, &chosen.runtime);
    if (!chosen.name) {
        chosen.name = g_steal_pointer(&short_name);
        chosen.is_provisional = has_finder(owner);
    }
    return chosen;
}

char *container_name_from_home(const char *root, const CgroupOwner *owner, const char **runtime)
{
    if (owner->delegate_uid < 0)
        return NULL;
    g_autofree char *top = g_strconcat(root, "/", NULL);
    g_autoptr(Root) host = root_new_confined(top, NULL);
    g_autofree char *home =
        host ? root_find_user(host, (uid_t)owner->delegate_uid, PASSWD_HOME) : NULL;
    if (!home)
        return NULL;
    g_autofree char *directory = g_build_filename(top, home, NULL);
    g_auto(Store) store =
        store_open(directory, ".local/share/containers/storage", MAX_USER_JSON_BYTES);
    store.docker_folder = g_strdup(".local/share/docker");
    return store_find(&store, owner, runtime);
}

static CgroupOwner owner_of_id(const char *id)
{
    CgroupOwner owner = { TENANT_CONTAINER, UNKNOWN_RUNTIME };
    g_strlcpy(owner.id, id, sizeof owner.id);
    return owner;
}

char *container_short_name(const char *id)
{
    CgroupOwner owner = owner_of_id(id);
    return cgroup_owner_short_name(&owner);
}

char *container_name_from_guest(const char *root, const char *id)
{
    g_auto(Store) store = store_open(root, STORAGE_FOLDER, MAX_USER_JSON_BYTES);
    if (store.root)
        store.docker_folder = find_docker_folder(&store);
    CgroupOwner owner = owner_of_id(id);
    return store_find(&store, &owner, &owner.runtime);
}

static char *name_from_shim(const char *proc, const ContainerMonitor *shim,
                            const CgroupOwner *owner, const char **runtime)
{
    g_autofree char *directory = g_strdup_printf("%s/%d/root", proc, shim->host_pid);
    g_auto(Store) store =
        store_open(directory, NULL, owner->delegate_uid < 0 ? MAX_JSON_BYTES : MAX_USER_JSON_BYTES);
    if (!store.root)
        return NULL;
    g_autoptr(json_object) bundle = read_bundle(&store, shim->bundle);
    char *name = name_from_annotations(bundle);
    *runtime = name ? "containerd" : "docker";
    return name ? name : name_from_mounts(&store, bundle, owner->id);
}

char *container_name_from_monitor(const char *proc, const ContainerMonitor *monitor,
                                  const CgroupOwner *owner, const char **runtime)
{
    const char *found_in = "podman";
    char *name = NULL;
    if (monitor->bundle)
        name = name_from_shim(proc, monitor, owner, &found_in);
    else if (*monitor->name && strlen(monitor->name) <= MAX_NAME_BYTES)
        name = tidy_name(monitor->name);
    if (name && g_str_equal(owner->runtime, UNKNOWN_RUNTIME))
        *runtime = found_in;
    return name;
}
