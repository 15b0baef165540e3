#include "host/collect/ledger/unseen_time.h"

#include "mapping/kernel_file.h"

#include <libcgroup.h>

typedef struct {
    TenantId tenant;
    ThreadRole role;
    char *cgroup;
    int64_t usage_ns;
    int64_t unseen_ns; // negative where the threads, which are read later, are ahead
    bool is_new;       // to us, though its cgroup is not, so it has no interval yet
} Account;

struct UnseenTime {
    TenantMap *tenants;
    char *cpuacct;        // the mount of that controller, on cgroup v1
    GHashTable *accounts; // by cgroup
    uint64_t newest_id;   // of the cgroups that were there at the start
};

static void account_free(void *data)
{
    Account *account = data;
    g_free(account->cgroup);
    g_free(account);
}

static GHashTable *accounts_new(void)
{
    return g_hash_table_new_full(g_str_hash, g_str_equal, NULL, account_free);
}

static void note_id(uint64_t cgroup_id, G_GNUC_UNUSED const char *path, void *data)
{
    UnseenTime *unseen = data;
    unseen->newest_id = MAX(unseen->newest_id, cgroup_id);
}

UnseenTime *unseen_time_new(TenantMap *tenants)
{
    UnseenTime *unseen = g_new(UnseenTime, 1);
    *unseen = (UnseenTime){ .tenants = tenants, .accounts = accounts_new() };
    if (tenant_map_hierarchy(tenants)->id)
        cgroup_get_subsys_mount_point("cpuacct", &unseen->cpuacct);
    hierarchy_walk(tenant_map_hierarchy(tenants), "/", note_id, unseen);
    return unseen;
}

void unseen_time_free(UnseenTime *unseen)
{
    g_hash_table_unref(unseen->accounts);
    g_free(unseen->cpuacct);
    g_free(unseen);
}

static Figure read_usage_ns(const UnseenTime *unseen, const char *cgroup)
{
    if (unseen->cpuacct)
        return kernel_file_number(UNKNOWN, "%s%s/cpuacct.usage", unseen->cpuacct, cgroup);
    const char *mount = tenant_map_hierarchy(unseen->tenants)->mount;
    char text[256];
    if (!mount || !kernel_file_peek(text, sizeof text, "%s%s/cpu.stat", mount, cgroup))
        return UNKNOWN;
    // At the root, usage_usec would include what a hypervisor took.
    const char *user = kernel_text_find(text, "user_usec");
    const char *system = kernel_text_find(text, "system_usec");
    return user && system
               ? (g_ascii_strtoll(user, NULL, 10) + g_ascii_strtoll(system, NULL, 10)) * 1000
               : UNKNOWN;
}

void unseen_time_read(UnseenTime *unseen)
{
    g_autoptr(GHashTable) before = unseen->accounts;
    unseen->accounts = accounts_new();
    g_autoptr(GPtrArray) tenants = tenant_map_list(unseen->tenants);
    for (unsigned i = 0; i < tenants->len; i++) {
        const Tenant *tenant = tenants->pdata[i];
        const char *cgroup = tenant->cgroup ?: "/";
        bool is_its_own = tenant_map_find_path(unseen->tenants, cgroup) == tenant;
        Figure usage_ns = is_its_own ? read_usage_ns(unseen, cgroup) : UNKNOWN;
        if (usage_ns == UNKNOWN)
            continue;
        Account account = { tenant->id, tenant->kind == TENANT_VM ? ROLE_EMULATOR : ROLE_TASK,
                            g_strdup(cgroup), usage_ns };
        const Account *old = g_hash_table_lookup(before, cgroup);
        if (old && old->tenant == tenant->id && usage_ns >= old->usage_ns)
            account.unseen_ns = old->unseen_ns + usage_ns - old->usage_ns;
        else if (g_hash_table_size(before) &&
                 hierarchy_find_id(tenant_map_hierarchy(unseen->tenants), cgroup) >
                     unseen->newest_id)
            account.unseen_ns = usage_ns;
        else
            account.is_new = true;
        g_hash_table_replace(unseen->accounts, account.cgroup, g_memdup2(&account, sizeof account));
    }
}

// A cgroup counts all that lies below it.
void unseen_time_subtract(UnseenTime *unseen, const char *cgroup, int64_t cpu_ns)
{
    g_autofree char *path = g_strdup(cgroup && cgroup[1] ? cgroup : "");
    for (char *end = strchr(path, '\0'); end; end = strrchr(path, '/')) {
        *end = '\0';
        Account *account = g_hash_table_lookup(unseen->accounts, *path ? path : "/");
        if (account && !account->is_new)
            account->unseen_ns -= cpu_ns;
    }
}

static int innermost_first(const void *left, const void *right)
{
    return strcmp(((const Account *)right)->cgroup, ((const Account *)left)->cgroup);
}

void unseen_time_flush(UnseenTime *unseen, Writer *writer)
{
    g_autoptr(GList) accounts =
        g_list_sort(g_hash_table_get_values(unseen->accounts), innermost_first);
    for (const GList *link = accounts; link; link = link->next) {
        const Account *account = link->data;
        if (account->unseen_ns <= 0)
            continue;
        writer_add(writer,
                   &(UsageRow){ .tenant = account->tenant,
                                .role = writer_name(writer, thread_role_name(account->role)),
                                .cpu_ns = account->unseen_ns,
                                .migrations = UNKNOWN });
        if (account->tenant == HOST_TENANT)
            writer_count(writer, "unknown_thread_ns", account->unseen_ns);
        unseen_time_subtract(unseen, account->cgroup, account->unseen_ns);
    }
}
