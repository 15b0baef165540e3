#include "mapping/cgroup_path.h"
#include "mapping/libvirt_link.h"
#include "mapping/vm_domains.h"
#include "tests/fixtures/scratch.h"

static Domain *parse_example(void)
{
    g_autofree char *xml = NULL;
    g_assert_true(g_file_get_contents(TEST_DATA "/domain.xml", &xml, NULL, NULL));
    return domain_parse(xml, NULL);
}

static void test_xml_gives_names_cid_and_channels(void)
{
    g_autoptr(Domain) domain = parse_example();
    g_assert_cmpstr(domain->name, ==, "instance-00004c7e");
    g_assert_cmpstr(domain->display_name, ==, "shop & till");
    g_assert_cmpuint(domain->vsock_cid, ==, 101);
    g_assert_cmpuint(g_hash_table_size(domain->channels), ==, 1);
    g_assert_cmpstr(g_hash_table_lookup(domain->channels, "org.virtprof.0"), ==,
                    "/run/channel/org.virtprof.0");
}

static void test_xml_gives_disks_and_hardware(void)
{
    g_autoptr(Domain) domain = parse_example();
    g_assert_cmpuint(domain->disks->len, ==, 3);
    const DomainDisk *root = domain_find_disk(domain, "vda");
    g_assert_cmpstr(root->source, ==, "/images/top.qcow2");
    g_assert_cmpuint(root->iotune.read_iops_sec, ==, 10);
    g_assert_cmpuint(root->iotune.write_iops_sec, ==, 0);
    g_assert_cmpstr(root->iotune_group, ==, "slow");
    g_assert_cmpstr(domain_find_disk(domain, "sda")->protocol, ==, "rbd");
    g_assert_false(root->is_emulated || domain_find_disk(domain, "sda")->is_emulated);
    g_assert_true(domain_find_disk(domain, "sdb")->is_emulated);

    const VmHardware *hardware = &domain->hardware;
    g_assert_cmpstr(hardware->emulated_disk, ==, "sata");
    g_assert_cmpstr(hardware->emulated_nic, ==, "e1000");
    g_assert_cmpint(hardware->io_threads, ==, 2);
    g_assert_cmpint(hardware->balloon, ==, BALLOON_REPORTING);
    g_assert_cmpint(hardware->memory_bytes, ==, 1 << 30);
    g_assert_cmpint(domain->balloon_bytes, ==, 256 << 20);
    g_assert_false(hardware->is_emulated);
}

static void test_a_vhost_user_disk_is_not_among_qemus(void)
{
    g_autoptr(Domain) domain =
        domain_parse("<domain><name>a</name><uuid>u</uuid><devices>"
                     "<disk type='vhostuser' device='disk'><target dev='vda' bus='virtio'/></disk>"
                     "<disk type='file' device='disk'><target dev='vdb' bus='virtio'/></disk>"
                     "</devices></domain>",
                     NULL);
    g_assert_cmpstr(domain->vhost_storage, ==, "vhost-user-blk");
    g_assert_null(domain_find_disk(domain, "vda"));
    g_assert_nonnull(domain_find_disk(domain, "vdb"));
    g_autoptr(Domain) plain = parse_example();
    g_assert_null(plain->vhost_storage);
}

typedef struct {
    char *name;
    unsigned answers;
} Heard;

static void hear(const LibvirtMessage *message, void *data)
{
    Heard *heard = data;
    heard->answers += message->kind == LIBVIRT_DONE;
    if (message->kind == LIBVIRT_XML) {
        g_autoptr(Domain) domain = domain_parse(message->text, NULL);
        heard->name = g_steal_pointer(&domain->name);
    }
}

// libvirt's own test driver has one running domain, and needs no daemon.
#define TEST_URI "test:///default"
#define TEST_UUID "6695eb01-f6a4-8304-79aa-97f2502e193f"
#define PATIENCE_MS 120000

static void test_libvirt_answers_each_request_once(void)
{
    Heard heard = { 0 };
    g_autoptr(LibvirtLink) link = libvirt_link_new(TEST_URI, hear, &heard);
    g_assert_true(libvirt_link_ask(link, LIBVIRT_DESCRIBE, TEST_UUID, NULL));
    g_assert_false(libvirt_link_ask(link, LIBVIRT_DESCRIBE, TEST_UUID, NULL));
    g_assert_true(libvirt_link_wait(link, PATIENCE_MS, NULL));
    g_autofree char *name = heard.name;
    g_assert_cmpstr(name, ==, "test");
    g_assert_cmpuint(heard.answers, ==, 1);
}

static void test_vm_gets_its_domains_name_address_and_state(void)
{
    g_autoptr(Scratch) scratch = scratch_new();
    const char *node =
        "<node><domain type='test' xmlns:t='http://libvirt.org/schemas/domain/test/1.0'>"
        "<name>asleep</name><uuid>" TEST_UUID "</uuid><memory>1024</memory>"
        "<os><type>hvm</type></os><t:runstate>3</t:runstate><devices>"
        "<interface type='user'/></devices></domain></node>";
    g_autofree char *uri = g_strconcat("test://", scratch_write(scratch, "node", node, -1), NULL);
    Registry *registry = registry_new();
    TenantStates *states = tenant_states_new(registry, &(Hierarchy){ 0 }, "/no/proc");
    VmDomains *domains = vm_domains_new(registry, states, uri);
    const Tenant *vm = registry_add(registry, &(Tenant){ .kind = TENANT_VM,
                                                         .runtime = LIBVIRT_QEMU,
                                                         .runtime_id = g_strdup(TEST_UUID),
                                                         .host_pid = 50 });

    g_assert_true(vm_domains_await(domains, PATIENCE_MS, NULL));
    g_assert_cmpstr(vm->name, ==, "asleep");
    g_assert_true(g_str_has_prefix(vm->domain->addresses[0], "192.168."));
    g_assert_cmpint(vm->hardware.memory_bytes, ==, 1 << 20);
    g_assert_cmpint(tenant_states_get(states, vm).kind, ==, STATE_PAUSED);
    vm_domains_free(domains);
    tenant_states_free(states);
    registry_free(registry);
}

static void test_libvirt_says_why_it_does_not_answer(void)
{
    g_autoptr(LibvirtLink) link = libvirt_link_new("test:///no/such/file", hear, &(Heard){ 0 });
    libvirt_link_ask(link, LIBVIRT_DESCRIBE, TEST_UUID, NULL);
    g_autoptr(GError) error = NULL;
    g_assert_false(libvirt_link_wait(link, PATIENCE_MS, &error));
    g_assert_true(libvirt_link_is_broken(link) && g_str_has_prefix(error->message, "libvirt: "));
    g_assert_nonnull(strstr(error->message, "/no/such/file"));
}

// The manual promises 10 disks a second, after a burst of 256.
static void test_disks_are_polled_at_a_bounded_rate(void)
{
    Heard heard = { 0 };
    int64_t start_us = g_get_monotonic_time();
    g_autoptr(LibvirtLink) link = libvirt_link_new(TEST_URI, hear, &heard);
    for (int i = 0; i < 2000; i++) {
        g_autofree char *uuid = g_uuid_string_random();
        libvirt_link_ask(link, LIBVIRT_GET_DISKS, uuid, "vda vdb");
    }
    g_assert_true(libvirt_link_wait(link, PATIENCE_MS, NULL));
    double seconds = (double)(g_get_monotonic_time() - start_us) / G_USEC_PER_SEC;
    g_assert_cmpuint(2 * heard.answers, >=, 256);
    g_assert_cmpfloat(2 * heard.answers, <=, 256 + 2 + 10 * seconds);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/domain/xml-gives-names-cid-and-channels",
                    test_xml_gives_names_cid_and_channels);
    g_test_add_func("/domain/a-vhost-user-disk-is-not-among-qemus",
                    test_a_vhost_user_disk_is_not_among_qemus);
    g_test_add_func("/domain/xml-gives-disks-and-hardware", test_xml_gives_disks_and_hardware);
    g_test_add_func("/domain/libvirt-answers-each-request-once",
                    test_libvirt_answers_each_request_once);
    g_test_add_func("/domain/libvirt-says-why-it-does-not-answer",
                    test_libvirt_says_why_it_does_not_answer);
    g_test_add_func("/domain/disks-are-polled-at-a-bounded-rate",
                    test_disks_are_polled_at_a_bounded_rate);
    g_test_add_func("/domain/vm-gets-its-domains-name-address-and-state",
                    test_vm_gets_its_domains_name_address_and_state);
    return g_test_run();
}
