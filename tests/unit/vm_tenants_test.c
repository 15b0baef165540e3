#include "mapping/process.h"
#include "tests/fixtures/fake_host.h"

#define SCOPE "/machine.slice/machine-qemu\\x2d4\\x2dledger.scope"
#define POD_A "/kubepods/pod1/" HEX("a")
#define POD_B "/kubepods/pod2/" HEX("b")
#define HEX(digit) EIGHT(EIGHT(digit))
#define EIGHT(text) text text text text text text text text
#define TICK_NS 10000000

static void add_vm(FakeHost *host, FakeThread leader)
{
    fake_host_add_thread(host, leader);
    fake_host_add_vcpu(host, leader.pid, 0);
}

static ThreadOwner owner_of(const FakeHost *host, pid_t host_tid)
{
    ThreadOwner owner;
    g_assert_true(tenant_map_find_thread(host->map, host_tid, &owner));
    return owner;
}

static unsigned count_vms(const FakeHost *host)
{
    g_autoptr(GPtrArray) tenants = tenant_map_list(host->map);
    unsigned count = 0;
    for (unsigned i = 0; i < tenants->len; i++)
        count += ((const Tenant *)tenants->pdata[i])->kind == TENANT_VM;
    return count;
}

static void test_names_come_from_the_command_line(void)
{
    static const struct {
        const char *command;
        const char *name;
        const char *runtime;
    } cases[] = {
        { "/usr/bin/kvm -id 417 -name kiln", "kiln", "proxmox" },
        { "qemu-system-x86_64 -name kiln,debug-threads=on", "kiln", "qemu" },
        { "qemu-kvm -name guest=a=1,,b", "a=1,b", "qemu" },
        { "qemu-kvm -name debug-threads=on,guest=late --name process=p", "late", "qemu" },
        { "qemu-kvm -name debug-threads=on", "vm-50", "qemu" },
        { "qemu-kvm -name", "vm-50", "qemu" },
        { "/firecracker --id fn-27 --api-sock s", "fn-27", "firecracker" },
        { "cloud-hypervisor --cpus boot=1", "vm-50", "cloud-hypervisor" },
        { "homemade -name mine", "mine", "kvm" },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(FakeHost) host = fake_host_new();
        add_vm(host, (FakeThread){ 50, .command = cases[i].command });
        const Tenant *vm = tenant_map_find_vm(fake_host_start(host), 50, 0);
        g_assert_cmpstr(vm->name, ==, cases[i].name);
        g_assert_cmpstr(vm->runtime, ==, cases[i].runtime);
    }
}

static void test_process_without_vcpus_is_no_vm(void)
{
    g_autoptr(FakeHost) host = fake_host_new();
    fake_host_add_thread(host, (FakeThread){ 50, .command = "qemu-img convert -name kiln" });
    fake_host_start(host);
    g_assert_cmpuint(count_vms(host), ==, 0);
    g_assert_cmpint(owner_of(host, 50).tenant->id, ==, HOST_TENANT);
}

static void test_vcpu_threads_are_found_whatever_their_names(void)
{
    g_autoptr(FakeHost) host = fake_host_new();
    fake_host_add_thread(host, (FakeThread){ 50 });
    for (int kvm_id = 0; kvm_id < 3; kvm_id++)
        fake_host_add_vcpu(host, 50, kvm_id);
    fake_host_add_thread(host, (FakeThread){ 50, 51, .system_call = "16 0xc 0xae80 0x0\n" });
    fake_host_add_thread(host, (FakeThread){ 50, 52, .name = "fc_vcpu 1" });
    fake_host_add_thread(host, (FakeThread){ 50, 53, .name = "a) R 9 (b", .has_run_guest = true });
    fake_host_add_thread(host, (FakeThread){ 50, 54, .name = "IO disk0" });
    fake_host_start(host);

    g_assert_cmpint(owner_of(host, 51).vcpu->index, ==, 2);
    g_assert_cmpint(owner_of(host, 52).vcpu->index, ==, 1);
    g_assert_cmpint(owner_of(host, 53).vcpu->index, ==, 0);
    g_assert_cmpint(owner_of(host, 54).role, ==, ROLE_IO);
    g_assert_cmpint(owner_of(host, 50).role, ==, ROLE_EMULATOR);
}

static void test_debugfs_gives_host_tids_and_gaps_in_ids_are_closed(void)
{
    static const int kvm_ids[] = { 0, 1, 2, 4, 5, 6 };
    g_autoptr(FakeHost) host = fake_host_new();
    fake_host_add_thread(host, (FakeThread){ 90400, .inner_pid = 46 });
    for (int i = 0; i < 6; i++) {
        fake_host_add_thread(host, (FakeThread){ 90400, 90412 + i, 46, 58 + i });
        g_autofree char *file =
            g_strdup_printf("sys/kernel/debug/kvm/90400-9/vcpu%d/pid", kvm_ids[i]);
        g_autofree char *tid = g_strdup_printf("%d\n", 90412 + i);
        scratch_write(host->files, file, tid, -1);
    }
    const Tenant *vm = tenant_map_find_vm(fake_host_start(host), 90400, 0);

    g_assert_cmpuint(vm->vcpus->len, ==, 6);
    g_assert_cmpint(g_array_index(vm->vcpus, Vcpu, 0).host_tid, ==, 90412);
    g_assert_cmpint(g_array_index(vm->vcpus, Vcpu, 3).kvm_id, ==, 4);
    g_assert_cmpint(owner_of(host, 90415).vcpu->index, ==, 3);
    ThreadIds ids;
    g_assert_true(thread_read_ids(scratch_path(host->files, "proc"), 90412, &ids));
    g_assert_cmpint(ids.tid, ==, 58);
    g_assert_cmpint(ids.pid, ==, 46);
}

static void test_vhost_and_pit_threads_are_the_vms(void)
{
    g_autoptr(FakeHost) host = fake_host_new();
    add_vm(host, (FakeThread){ 5100 });
    fake_host_add_thread(host, (FakeThread){ 5100, 5101, .name = "vhost-5100" });
    fake_host_add_thread(host,
                         (FakeThread){ 5102, .name = "vhost-5100", .is_kernel_thread = true });
    fake_host_add_thread(host,
                         (FakeThread){ 5103, .name = "kvm-pit/5100", .is_kernel_thread = true });
    fake_host_add_thread(host, (FakeThread){ 5104, .name = "vhost-5100" });
    const Tenant *vm = tenant_map_find_vm(fake_host_start(host), 5100, 0);

    for (pid_t tid = 5101; tid <= 5103; tid++) {
        g_assert_true(owner_of(host, tid).tenant == vm);
        g_assert_cmpint(owner_of(host, tid).role, ==, tid < 5103 ? ROLE_VHOST : ROLE_EMULATOR);
    }
    // Any process can give itself such a name.
    g_assert_cmpint(owner_of(host, 5104).tenant->id, ==, HOST_TENANT);
    g_autoptr(GArray) tids = tenant_map_list_threads(host->map, vm);
    g_assert_cmpuint(tids->len, ==, 4);
}

static void test_pit_of_a_shared_inner_pid_is_never_guessed(void)
{
    g_autoptr(FakeHost) host = fake_host_new();
    add_vm(host, (FakeThread){ 700, .inner_pid = 44, .cgroup = POD_A, .start_ticks = 100 });
    add_vm(host, (FakeThread){ 800, .inner_pid = 44, .cgroup = POD_B, .start_ticks = 200 });
    fake_host_add_thread(host, (FakeThread){ 44, .cgroup = "/system.slice/stranger.service" });
    FakeThread pit = { 701, .name = "kvm-pit/44", .is_kernel_thread = true, .start_ticks = 101 };
    fake_host_add_thread(host, pit);
    pit.pid = 801;
    pit.start_ticks = 201;
    fake_host_add_thread(host, pit);
    fake_host_start(host);

    // Only the first VM existed when the first thread started.
    g_assert_cmpint(owner_of(host, 701).tenant->host_pid, ==, 700);
    g_assert_cmpint(owner_of(host, 801).tenant->id, ==, HOST_TENANT);
    const Tenant *pod = tenant_map_get(host->map, owner_of(host, 700).tenant->parent);
    g_assert_cmpstr(pod->runtime_id, ==, HEX("a"));
}

static VcpuSighting sight(pid_t pid, uint64_t start_ticks, uint64_t cgroup_id)
{
    return (VcpuSighting){ pid, pid, start_ticks * TICK_NS + 1234, 0, cgroup_id };
}

static void test_cgroup_and_process_of_a_new_vm_are_one_tenant(void)
{
    g_autoptr(FakeHost) host = fake_host_new();
    TenantMap *map = fake_host_start(host);
    uint64_t scope = fake_host_add_cgroup(host, SCOPE, true);
    tenant_map_add_cgroup(map, scope, SCOPE);
    TenantId early = tenant_map_find_cgroup(map, scope)->id;

    add_vm(host, (FakeThread){ 50, .command = "qemu -name guest=ledger_(eu)",
                               .cgroup = SCOPE "/libvirt/emulator" });
    VcpuSighting sighting = sight(50, 100, scope);
    const Tenant *vm = tenant_map_add_vcpu(map, &sighting).tenant;
    g_assert_cmpint(vm->id, ==, early);
    g_assert_cmpstr(vm->name, ==, "ledger_(eu)");
    g_assert_cmpstr(vm->runtime, ==, "libvirt-qemu");
    g_assert_cmpuint(count_vms(host), ==, 1);
}

static void test_vm_that_is_gone_when_sighted_is_named_by_its_cgroup(void)
{
    g_autoptr(FakeHost) host = fake_host_new();
    TenantMap *map = fake_host_start(host);
    tenant_map_add_cgroup(map, 7, SCOPE);
    tenant_map_remove_cgroup(map, 7);

    VcpuSighting sighting = sight(50, 100, 7);
    ThreadOwner owner = tenant_map_add_vcpu(map, &sighting);
    g_assert_cmpstr(owner.tenant->name, ==, "ledger");
    g_assert_true(owner.tenant == tenant_map_find_cgroup(map, 7) && owner.tenant->is_gone);
    sighting = sight(60, 100, 0);
    g_assert_cmpstr(tenant_map_add_vcpu(map, &sighting).tenant->name, ==, "vm-60");
}

static void test_reused_pid_is_another_vm_and_the_first_is_forgotten_in_time(void)
{
    g_autoptr(FakeHost) host = fake_host_new();
    add_vm(host, (FakeThread){ 50, .command = "qemu -name first", .start_ticks = 100 });
    TenantMap *map = fake_host_start(host);
    fake_host_end_thread(host, 50);
    add_vm(host, (FakeThread){ 50, .command = "qemu -name second", .start_ticks = 900 });
    VcpuSighting sighting = sight(50, 900, 0);
    g_assert_cmpstr(tenant_map_add_vcpu(map, &sighting).tenant->name, ==, "second");

    const Tenant *first = tenant_map_find_vm(map, 50, 100 * (uint64_t)TICK_NS);
    g_assert_cmpstr(first->name, ==, "first");
    g_assert_true(first->is_gone);
    for (int i = 0; i < 100; i++)
        tenant_map_refresh(map);
    g_assert_null(tenant_map_find_vm(map, 50, 100 * (uint64_t)TICK_NS));
    g_assert_cmpuint(count_vms(host), ==, 1);

    fake_host_end_thread(host, 50);
    tenant_map_refresh(map);
    tenant_map_refresh(map);
    g_assert_cmpuint(count_vms(host), ==, 0);
}

static void test_hardware_comes_from_qemus_arguments(void)
{
    static const struct {
        const char *command;
        VmHardware hardware;
    } cases[] = {
        { "qemu -m 512 -drive file=a,if=virtio -drive file=b,media=cdrom -device ide-cd",
          { .memory_bytes = 512 << 20 } },
        { "qemu -m size=1.5G,maxmem=4G -drive file=a,,if=none -nic user,model=rtl8139",
          { .memory_bytes = 1536 << 20, .emulated_disk = "ide", .emulated_nic = "rtl8139" } },
        { "kvm -device lsi53c895a,id=s -device e1000-82545em -object iothread,id=a -device "
          "virtio-balloon-pci",
          { .io_threads = 1, BALLOON_PLAIN, "scsi", "e1000" } },
        { "qemu -object {\"qom-type\":\"iothread\"} -object {\"qom-type\":\"secret\"} -device "
          "{\"driver\":\"virtio-balloon-pci\",\"free-page-reporting\":true}",
          { .io_threads = 1, BALLOON_REPORTING } },
        { "qemu -name e1000 -m 1e99T -device {", { 0 } },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(FakeHost) host = fake_host_new();
        add_vm(host, (FakeThread){ 50, .command = cases[i].command });
        const VmHardware *found = &tenant_map_find_vm(fake_host_start(host), 50, 0)->hardware;
        const VmHardware *expected = &cases[i].hardware;
        g_assert_cmpint(found->memory_bytes, ==, expected->memory_bytes);
        g_assert_cmpint(found->io_threads, ==, expected->io_threads);
        g_assert_cmpint(found->balloon, ==, expected->balloon);
        g_assert_cmpstr(found->emulated_disk, ==, expected->emulated_disk);
        g_assert_cmpstr(found->emulated_nic, ==, expected->emulated_nic);
        g_assert_false(found->is_emulated);
    }
}

#define QEMU "qemu-system-x86"

static void test_unnamed_vcpus_without_kvm_are_told_by_what_they_do(void)
{
    g_autoptr(FakeHost) host = fake_host_new();
    fake_host_add_thread(host, (FakeThread){ 50, .name = QEMU, .command = "qemu -smp 2 -name a" });
    // RCU, an I/O thread, an idle worker, a busy one, the vCPUs, and VNC.
    const char *calls[] = { IN_CONDITION, IN_POLL,      IN_TIMED_CONDITION, NULL,
                            NULL,         IN_CONDITION, IN_CONDITION };
    for (int i = 0; i < (int)G_N_ELEMENTS(calls); i++)
        fake_host_add_thread(host, (FakeThread){ 50, 51 + i, .name = QEMU, .system_call = calls[i],
                                                 .runs_mostly_user_code = i != 3 });
    tenant_map_notice_all(fake_host_start(host));
    g_assert_cmpuint(count_vms(host), ==, 0); // it may be about to open /dev/kvm

    scratch_write(host->files, "proc/50/maps", "7f0000000000-7f0040000000 rwxp 0 00:00 0\n", -1);
    tenant_map_refresh(host->map);
    g_assert_true(owner_of(host, 50).tenant->hardware.is_emulated);
    g_assert_cmpuint(owner_of(host, 50).tenant->vcpus->len, ==, 2);
    g_assert_cmpint(owner_of(host, 55).vcpu->index, ==, 0);
    g_assert_cmpint(owner_of(host, 56).vcpu->index, ==, 1);

    fake_host_end_thread(host, 50);
    tenant_map_refresh(host->map);
    g_assert_cmpuint(count_vms(host), ==, 0);
}

static void test_qemu_without_kvm_cannot_pose_as_anothers_vm(void)
{
    static const struct {
        uid_t uid;
        const char *cgroup;
        const char *name;
        const char *runtime;
    } cases[] = {
        { 0, "/system.slice/ssh.service", "web", "proxmox" },
        { 64055, SCOPE "/libvirt/emulator", "web", "libvirt-qemu" },
        { 1000, "/user.slice/user@1000.service" SCOPE, "user-1000/web", "qemu" },
        { 0, "/lxc.payload.box" SCOPE, "box/web", "qemu" },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(FakeHost) host = fake_host_new();
        fake_host_add_thread(host, (FakeThread){ 50, .name = QEMU, .command = "kvm -id 7 -name web",
                                                 .cgroup = cases[i].cgroup, .uid = cases[i].uid });
        fake_host_add_thread(host, (FakeThread){ 50, 51, .name = "CPU 0/TCG" });
        fake_host_start(host);
        const Tenant *vm = owner_of(host, 51).tenant;
        g_assert_cmpint(owner_of(host, 51).role, ==, ROLE_VCPU);
        g_assert_cmpstr(vm->name, ==, cases[i].name);
        g_assert_cmpstr(vm->runtime, ==, cases[i].runtime);
        g_assert_cmpstr(vm->runtime_id, ==, strchr(vm->name, '/') ? NULL : "7");
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/vm_tenants/names-come-from-the-command-line",
                    test_names_come_from_the_command_line);
    g_test_add_func("/vm_tenants/process-without-vcpus-is-no-vm",
                    test_process_without_vcpus_is_no_vm);
    g_test_add_func("/vm_tenants/vcpu-threads-are-found-whatever-their-names",
                    test_vcpu_threads_are_found_whatever_their_names);
    g_test_add_func("/vm_tenants/debugfs-gives-host-tids-and-gaps-in-ids-are-closed",
                    test_debugfs_gives_host_tids_and_gaps_in_ids_are_closed);
    g_test_add_func("/vm_tenants/vhost-and-pit-threads-are-the-vms",
                    test_vhost_and_pit_threads_are_the_vms);
    g_test_add_func("/vm_tenants/pit-of-a-shared-inner-pid-is-never-guessed",
                    test_pit_of_a_shared_inner_pid_is_never_guessed);
    g_test_add_func("/vm_tenants/cgroup-and-process-of-a-new-vm-are-one-tenant",
                    test_cgroup_and_process_of_a_new_vm_are_one_tenant);
    g_test_add_func("/vm_tenants/vm-that-is-gone-when-sighted-is-named-by-its-cgroup",
                    test_vm_that_is_gone_when_sighted_is_named_by_its_cgroup);
    g_test_add_func("/vm_tenants/reused-pid-is-another-vm-and-the-first-is-forgotten-in-time",
                    test_reused_pid_is_another_vm_and_the_first_is_forgotten_in_time);
    g_test_add_func("/vm_tenants/hardware-comes-from-qemus-arguments",
                    test_hardware_comes_from_qemus_arguments);
    g_test_add_func("/vm_tenants/unnamed-vcpus-without-kvm-are-told-by-what-they-do",
                    test_unnamed_vcpus_without_kvm_are_told_by_what_they_do);
    g_test_add_func("/vm_tenants/qemu-without-kvm-cannot-pose-as-anothers-vm",
                    test_qemu_without_kvm_cannot_pose_as_anothers_vm);
    return g_test_run();
}
