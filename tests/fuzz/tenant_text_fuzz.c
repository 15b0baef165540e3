// Every text that a tenant can shape: a cgroup's path, a command line, a passwd file, domain XML.

#include "mapping/cgroup_path.h"
#include "mapping/domain.h"
#include "mapping/hierarchy.h"
#include "mapping/process.h"
#include "mapping/vmm_arguments.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autoptr(GString) text = g_string_new_len((const char *)data, (gssize)size);

    CgroupOwners found;
    cgroup_path_classify(text->str, &found);
    g_assert_cmpuint(found.count, >, 0);
    for (unsigned i = 0; i < found.count; i++) {
        g_assert_cmpuint(found.owners[i].path_length, <=, strlen(text->str));
        g_assert_true(i == 0 || found.owners[i].kind == TENANT_CONTAINER);
    }
    g_free(hierarchy_pick_path(&(Hierarchy){ 0 }, text->str));

    g_auto(VmmArguments) arguments = vmm_arguments_parse(text->str, text->len);
    g_assert_true(!arguments.name || *arguments.name);
    if (vmm_arguments_find_cid(text->str, text->len))
        g_assert_nonnull(memmem(text->str, text->len, "-device", strlen("-device")));
    g_free(passwd_find(text->str, 0, PASSWD_HOME));
    domain_free(domain_parse(text->str, NULL));
    return 0;
}
