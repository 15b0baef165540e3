// libvirt's readings of a VM's disks, as rows.
#include "host/collect/storage/domain_disks.h"
#include "mapping/domain.h"
#include "tests/fixtures/audit.h"

#define DISK(target, group)                                                                        \
    "<disk><target dev='" target "'/><iotune><total_iops_sec>100</total_iops_sec>"                 \
    "<group_name>" group "</group_name></iotune></disk>"

#define HELD "SELECT held_ns FROM guest_disk WHERE requests = 100 AND disk = '%s'"

static void test_a_groups_disks_reach_its_limit_together(void)
{
    static const char xml[] = "<domain><name>web</name><uuid>u</uuid><devices>" //
        DISK("vda", "shared") DISK("vdb", "shared") DISK("vdc", "alone") "</devices></domain>";
    g_autoptr(Domain) domain = domain_parse(xml, NULL);
    g_autoptr(Writer) writer = writer_new(NULL, NULL, NULL);
    DomainDisks disks = { 0 };
    for (int second = 1; second <= 3; second++) {
        for (unsigned i = 0; i < domain->disks->len; i++) {
            DomainDisk *disk = &g_array_index(domain->disks, DomainDisk, i);
            disk->read_at_ns = second * NS_PER_S;
            disk->counters[DISK_READ].requests += 50;
        }
        domain_disks_record(&disks, &(Tenant){ .id = 2, .domain = domain }, writer);
        audit_commit(writer, second * NS_PER_S);
    }
    domain_disks_clear(&disks);

    g_assert_cmpint(audit_figure(writer, HELD, "vda"), ==, 2 * NS_PER_S);
    g_assert_cmpint(audit_figure(writer, HELD, "vdb"), ==, 2 * NS_PER_S);
    g_assert_cmpint(audit_figure(writer, HELD, "vdc"), ==, 0);
}

static void test_a_busy_vm_is_overdue_at_once_and_an_idle_one_later(void)
{
    DomainDisks busy = { .read_ns = 100 * NS_PER_S, .used_ns = 100 * NS_PER_S };
    DomainDisks idle = { .read_ns = 100 * NS_PER_S };
    g_assert_false(domain_disks_are_overdue(&busy, 99 * NS_PER_S));
    g_assert_true(domain_disks_are_overdue(&busy, 101 * NS_PER_S));
    g_assert_false(domain_disks_are_overdue(&idle, 109 * NS_PER_S));
    g_assert_true(domain_disks_are_overdue(&idle, 111 * NS_PER_S));
    idle.asked_ns = 111 * NS_PER_S;
    g_assert_false(domain_disks_are_overdue(&idle, 112 * NS_PER_S));
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/domain_disks/a_groups_disks_reach_its_limit_together",
                    test_a_groups_disks_reach_its_limit_together);
    g_test_add_func("/domain_disks/a_busy_vm_is_overdue_at_once_and_an_idle_one_later",
                    test_a_busy_vm_is_overdue_at_once_and_an_idle_one_later);
    return g_test_run();
}
