// Each fault is staged alone on a healthy host, and must give its own findings and no others.

#include "host/analysis/views.h"
#include "tests/fixtures/scratch.h"
#include "tests/fixtures/stage.h"

#include <string.h>

// CPUs 0 and 1 share a core. Everything that follows lasts two seconds.
#define SCENE                                                                                      \
    "cpu cpu=0 core=0 package=0\n cpu cpu=1 core=0 package=0\n cpu cpu=2 core=1 package=0\n"       \
    "tenant id=1 name=host key=host kind=host\n"                                                   \
    "tenant id=2 name=web-01 key=k2 kind=vm runtime=libvirt-qemu runtime_id=u-2 cpus=0-2"          \
    " 'cgroup=/machine-qemu\\\\x2d1\\\\x2dweb\\\\x2d01.scope'\n"                                   \
    "tenant id=3 name=batch key=k3 kind=container runtime=docker runtime_id=c3 cpus=0-2\n"         \
    "tenant id=4 name=backup key=k4 kind=service runtime=systemd runtime_id=backup.service\n"      \
    "vcpu id=5 tenant=2 vcpu=0 cpus=0-2\n"

#define WEB(run, wait)                                                                             \
    "usage tenant=2 role=vcpu cpu_ns=" run " wait_ns=" wait " quota_ns=0 switches=100\n"           \
    "budget vcpu=5 wall_ns=1s run_ns=" run " wait_ns=" wait "\n"
#define BUSY_WEB WEB("990ms", "10ms")
#define STARVED_WEB(cause, culprit)                                                                \
    WEB("400ms", "600ms") "blame victim=2 role=vcpu wait_ns=600ms cause=" cause " " culprit "\n"
#define BATCH(figures) "usage tenant=3 role=task " figures "\n"
#define IDLE(a, b, c)                                                                              \
    "cpu_time cpu=0 wall_ns=1s idle_ns=" a "\n cpu_time cpu=1 wall_ns=1s idle_ns=" b "\n"          \
    "cpu_time cpu=2 wall_ns=1s idle_ns=" c "\n"

// clang-format off
// batch waits for quota 80% of the time, under the limit of /pool or of its own cgroup.
#define POOLED                                                                                     \
    "meta cgroup_mount=/cg\n meta cgroup_version=2\n"                                              \
    "tenant id=3 cgroup=/pool/c3 quota_us=20000 period_us=100000\n"                                \
    BATCH("cpu_ns=200ms wait_ns=800ms quota_ns=800ms")
#define HELD(limit, wait) "throttle tenant=3 role=task quota_us=20000 period_us=100000 " limit " wait_ns=" wait "\n"
#define BY_POOL(wait) HELD("cause=quota cgroup_bytes=5", wait)
#define BY_ITS_OWN(more) HELD("cause=quota cgroup_bytes=8 " more, "800ms")
#define SHARED_WITH(culprit, bytes)                                                                \
    HELD("cause=shared-quota cgroup_bytes=" bytes " culprit=" culprit, "720ms")                    \
    HELD("cause=shared-quota cgroup_bytes=" bytes " culprit=3", "80ms")

// A tenant queues on CPU 1, while CPU 2 idles.
#define PINNED(id)                                                                                 \
    "usage tenant=" id " role=task cpu_ns=400ms wait_ns=600ms quota_ns=0\n tenant id=" id " cpus=1\n" \
    "blame victim=" id " role=task cause=neighbour culprit=2 wait_ns=600ms\n" IDLE("0", "0", "1s")
#define PINNED_WEB STARVED_WEB("neighbour", "culprit=3") "vcpu id=5 cpus=1\n"
#define BEHIND_BATCH STARVED_WEB("neighbour", "culprit=3") BATCH("cpu_ns=600ms wait_ns=0")
#define LOOK_AT_VICTIM "virtprof report --view processes --victim web-01"
#define STOLEN(idle, steal) "cpu_time cpu=0 wall_ns=1s idle_ns=" idle " steal_ns=" steal "\n"
// clang-format on

typedef struct {
    const char *name;
    const char *script;
    const char *codes;   // of all the findings, in order
    const char *words;   // in the first finding
    const char *command; // of the first finding
    const char *advice;  // in its advice
} Case;

// clang-format off
static const Case cases[] = {
    { "idle", WEB("1ms", "2ms") IDLE("1s", "1s", "1s"), "" },
    { "busy-but-uncontended",
      BUSY_WEB BATCH("cpu_ns=1s wait_ns=5ms quota_ns=0 switches=50 migrations=2") IDLE("0", "1s", "0")
      "placement tenant=2 cpu=0 run_ns=990ms\n placement tenant=3 cpu=2 run_ns=1s\n"
      "exit tenant=2 reason=EXTERNAL_INTERRUPT count=1000 handling_ns=3ms\n"
      "meta sample_hz=99\n sample tenant=3 count=99\n"
      "guest tenant=2 span_ns=1s steal_ns=10ms host_wait_ns=10ms", "" },
    { "neighbour",
      STARVED_WEB("neighbour", "culprit=3") BATCH("cpu_ns=600ms wait_ns=0")
      "frame id=10 space=host-user function=hot_alpha\n stack id=11 frame=10\n"
      "victim_sample victim=2 tenant=3 space=host-user stack=11 count=60",
      "noisy-neighbour", "60% of the time that it wanted to run: 60% behind container batch (in hot_alpha).",
      "docker update --cpus 0.03 batch" },
    { "causes-that-pass-only-together",
      WEB("860ms", "140ms") "blame victim=2 role=vcpu cause=host culprit=1 wait_ns=80ms\n"
      "blame victim=2 role=vcpu cause=neighbour culprit=3 wait_ns=60ms",
      "host-work", "8% behind the host, 6% behind container batch.",
      "virtprof report --view processes --victim web-01" },
    { "service",
      STARVED_WEB("host", "culprit=4") "usage tenant=4 role=task cpu_ns=600ms wait_ns=0",
      "host-work", "behind service backup",
      "systemctl set-property --runtime backup.service CPUQuota=3%" },
    { "a-daemon-that-waits", "usage tenant=4 role=task cpu_ns=100ms wait_ns=300ms quota_ns=0", "" },
    { "vm-quota",
      "usage tenant=2 role=vcpu cpu_ns=250ms wait_ns=750ms quota_ns=750ms",
      "own-quota", "75% of the time",
      "virsh schedinfo web-01 --live vcpu_quota=-1 global_quota=-1" },
    { "emulator-quota",
      BUSY_WEB "usage tenant=2 role=emulator cpu_ns=100ms wait_ns=900ms quota_ns=900ms",
      "own-quota", "45% of the time",
      "virsh schedinfo web-01 --live emulator_quota=-1 global_quota=-1" },
    { "container-quota",
      BATCH("cpu_ns=500ms wait_ns=1300ms quota_ns=1300ms") "tenant id=3 quota_us=50000 period_us=100000",
      "own-quota", "72% of the time", "docker update --cpus 2 batch" },
    { "vhost-on-the-vcpus-cpu",
      STARVED_WEB("self", "culprit=2") "usage tenant=2 role=vhost cpu_ns=600ms wait_ns=0 quota_ns=0\n"
      "vcpu id=5 cpus=2\n" IDLE("100ms", "200ms", "0"),
      "own-threads", "behind its own threads", "virsh emulatorpin web-01 1,0 --live" },
    { "no-blame", WEB("400ms", "600ms"), "unexplained-wait", "not known", "virtprof doctor" },
    { "wakeup", STARVED_WEB("wakeup", ""), "unexplained-wait", "wake up", "cpupower idle-info" },
    { "pinning",
      STARVED_WEB("neighbour", "culprit=3") "vcpu id=5 cpus=1\n" IDLE("100ms", "0", "970ms"),
      "noisy-neighbour", "60% behind", "virsh vcpupin web-01 0 1,2 --live" },
    { "pinning-with-no-blame",
      WEB("400ms", "600ms") "vcpu id=5 cpus=1\n" IDLE("100ms", "0", "970ms"),
      "pinning", "pinned to busy CPU 1", "virsh vcpupin web-01 0 1,2 --live" },
    { "pinning-with-no-spare-cpu",
      STARVED_WEB("neighbour", "culprit=3") "vcpu id=5 cpus=1\n" IDLE("300ms", "0", "300ms"),
      "noisy-neighbour", "60% behind", "virtprof report --view processes --victim web-01" },
    { "overcommitted",
      STARVED_WEB("neighbour", "culprit=3") BATCH("cpu_ns=2600ms wait_ns=400ms quota_ns=0")
      "blame victim=3 role=task cause=neighbour culprit=2 wait_ns=400ms\n" IDLE("0", "0", "0"),
      "noisy-neighbour overcommitted", "web-01", LOOK_AT_VICTIM },
    { "exit-storm",
      BUSY_WEB "exit tenant=2 reason=IO_INSTRUCTION count=90000 handling_ns=495ms",
      "exit-storm", "50% of its CPU time on IO_INSTRUCTION exits, 90000 a second",
      "virtprof report --view functions --tenant web-01 --exit IO_INSTRUCTION" },
    { "halts-are-no-storm", BUSY_WEB "exit tenant=2 reason=idle_hlt count=90000 handling_ns=495ms", "" },
    { "lock-holder",
      STARVED_WEB("neighbour", "culprit=3") "vcpu id=6 tenant=2 vcpu=1\n"
      "budget vcpu=6 wall_ns=1s run_ns=1s wait_ns=0\n exit tenant=2 reason=pause count=9000",
      "noisy-neighbour lock-holder", "web-01", "virtprof report --view processes --victim web-01" },
    { "pause-without-preemption",
      BUSY_WEB "vcpu id=6 tenant=2 vcpu=1\n budget vcpu=6 wall_ns=1s run_ns=1s wait_ns=0\n"
      "exit tenant=2 reason=pause count=9000", "" },
    { "smt-sibling",
      BUSY_WEB IDLE("0", "200ms", "1s") "placement tenant=2 cpu=0 run_ns=990ms",
      "smt-sibling", "about 80% of its CPU time", "virtprof report --view cpus" },
    { "its-own-sibling",
      WEB("2s", "0") IDLE("0", "0", "1s")
      "placement tenant=2 cpu=0 run_ns=1s\n placement tenant=2 cpu=1 run_ns=1s", "" },
    { "blocked",
      WEB("300ms", "0") "budget vcpu=5 blocked_ns=700ms",
      "vcpu-blocked", "70% of the time", "virtprof report --view exits --tenant web-01" },
    { "paused", WEB("0", "0") "budget vcpu=5 blocked_ns=1s", "" },
    { "halt-polling",
      WEB("500ms", "0") "budget vcpu=5 poll_ns=400ms",
      "halt-polling", "40% of a CPU", NULL, "halt_poll_ns" },
    { "migrations",
      BATCH("cpu_ns=1s wait_ns=0 switches=5000 migrations=4000"),
      "migrations", "4000 times a second", "virtprof report --view cpus --tenant batch" },
    { "short-slices",
      BATCH("cpu_ns=1s wait_ns=0 switches=200000 migrations=0"),
      "short-slices", "5.00 us", "virtprof report --view functions --tenant batch" },
    { "few-samples",
      BUSY_WEB "meta sample_hz=9\n sample tenant=2 count=9",
      "few-samples", "too few", "virtprof record -d 30 -F 499" },
    { "lost-samples",
      BUSY_WEB "sample tenant=2 count=75\n quality_count what=samples_lost count=25",
      "lost-samples", "25% of the samples", "virtprof record -d 30 -F 49" },
    { "steal-mismatch",
      BUSY_WEB "guest tenant=2 span_ns=1s steal_ns=400ms host_wait_ns=10ms",
      "steal-mismatch", "reports 40% of a CPU as stolen, but the host measured 1%" },
    { "faults-come-before-notes",
      BATCH("cpu_ns=800ms wait_ns=200ms quota_ns=200ms") WEB("1s", "0") "budget vcpu=5 poll_ns=900ms",
      "own-quota halt-polling", "batch", "docker update --cpus 1.1 batch" },
    { "a-name-that-is-shell-gives-way-to-the-id",
      BATCH("cpu_ns=500ms wait_ns=500ms quota_ns=500ms") "tenant id=3 'name=x; reboot'",
      "own-quota", "x; reboot", "docker update --cpus 1.1 c3" },
    { "a-shared-name-gives-way-to-the-id",
      BATCH("cpu_ns=500ms wait_ns=500ms quota_ns=500ms") "tenant id=4 name=batch",
      "own-quota", "batch", "docker update --cpus 1.1 c3" },
    { "a-name-that-is-not-libvirts-gives-way-to-the-uuid",
      "usage tenant=2 role=vcpu cpu_ns=0 wait_ns=1s quota_ns=1s\n tenant id=2 name=shop",
      "own-quota", "shop", "virsh schedinfo u-2 --live vcpu_quota=-1 global_quota=-1" },
    { "an-id-is-quoted",
      "usage tenant=4 role=task cpu_ns=0 wait_ns=1s quota_ns=1s\n tenant id=4 \"runtime_id=a'\\$(b)\"",
      "own-quota", "backup", "systemctl set-property --runtime 'a'\\''$(b)' CPUQuota=110%" },
    { "an-id-that-is-an-option-gives-no-command",
      "usage tenant=4 role=task cpu_ns=0 wait_ns=1s quota_ns=1s\n tenant id=4 runtime_id=--force",
      "own-quota", "backup" },

    { "shared-quota", POOLED SHARED_WITH("2", "5"),
      "shared-quota", "cgroup /pool for 80% of the time that it wanted to run. Of what that gave, VM web-01 used 90%, it itself 10%.",
      "echo 110000 > /cg/pool/cpu.max", "A limit on web-01 alone" },
    { "shared-quota-of-many-small-users",
      POOLED HELD("cause=shared-quota cgroup_bytes=5 culprit=2", "8ms") HELD("cause=shared-quota cgroup_bytes=5", "792ms"),
      "shared-quota", "Many tenants share it.", "echo 110000 > /cg/pool/cpu.max" },
    { "shared-quota-on-v1", POOLED SHARED_WITH("2", "5") "meta cgroup_version=1",
      "shared-quota", "/pool", "echo 110000 > /cg/pool/cpu.cfs_quota_us" },
    { "shared-quota-of-a-slice",
      POOLED SHARED_WITH("2", "8") "meta has_systemd=1\n tenant id=3 cgroup=/a.slice/c3.scope",
      "shared-quota", "/a.slice", "systemctl set-property --runtime a.slice CPUQuota=110%", "until a reboot" },
    { "a-containers-slice-is-not-the-hosts",
      POOLED SHARED_WITH("2", "11") "meta has_systemd=1\n tenant id=3 cgroup=/ct/a.slice/c3.scope",
      "shared-quota", "/ct/a.slice", "echo 110000 > /cg/ct/a.slice/cpu.max" },
    { "shared-quota-of-a-pod", POOLED SHARED_WITH("2", "14") "tenant id=3 cgroup=/kubepods/pod1/c3",
      "shared-quota", "/kubepods/pod1", NULL, "raise it to 1.1 CPUs" },
    { "shared-quota-of-an-outer-container",
      POOLED SHARED_WITH("2", "5") "tenant id=3 parent=7\n"
      "tenant id=7 name=outer key=k7 kind=container runtime=docker runtime_id=c7 cgroup=/pool",
      "shared-quota", "/pool", "docker update --cpus 1.1 outer" },
    { "a-parent-with-one-tenant", POOLED BY_POOL("800ms"),
      "own-quota", "the CPU limit of the cgroup /pool", "echo 110000 > /cg/pool/cpu.max" },
    { "its-own-limit-and-a-shared-one",
      POOLED HELD("cause=quota cgroup_bytes=8", "500ms") HELD("cause=shared-quota cgroup_bytes=5 culprit=2", "300ms"),
      "own-quota shared-quota", "own CPU limit for 50%", "docker update --cpus 1.1 batch", "this persists" },
    { "no-more-is-advised-than-the-parent-allows", POOLED BY_ITS_OWN("ceiling_us=50000"),
      "own-quota", "own CPU limit", NULL, "allows only 0.5" },
    { "a-limit-that-has-been-raised", POOLED BY_ITS_OWN("") "tenant id=3 quota_us=200000",
      "own-quota", "own CPU limit", NULL, "raised since" },
    { "a-limit-inside-a-container", POOLED HELD("cause=quota", "800ms"),
      "own-quota", "own CPU limit", NULL, "inside it" },
    { "an-old-recording-cannot-tell-whose-limit",
      POOLED "tenant id=4 cgroup=/pool/other quota_us=20000 period_us=100000",
      "own-quota", "by a CPU limit", NULL, "does not say" },
    { "real-time-limit", POOLED BY_ITS_OWN("policy=realtime"),
      "own-quota", "a real-time limit", NULL, "cpu.rt_runtime_us in the cgroup /pool/c3" },
    { "a-real-time-culprit", BEHIND_BATCH "tenant id=3 policy=realtime",
      "noisy-neighbour", "batch", NULL, "real-time threads" },
    { "forced-idle", STARVED_WEB("forced-idle", ""), "unexplained-wait", "kept idle", NULL, "core scheduling" },
    { "the-idle-task-is-no-culprit",
      STARVED_WEB("host", "culprit=1")
      "process id=8 tenant=1 name=swapper host_pid=0\n process id=9 tenant=1 name=make host_pid=7\n"
      "frame id=10 function=default_idle\n stack id=11 frame=10\n frame id=12 function=parse\n stack id=13 frame=12\n"
      "victim_sample victim=2 tenant=1 process=8 stack=11 count=50\n"
      "victim_sample victim=2 tenant=1 process=9 stack=13 count=10",
      "host-work", "behind the host's make (in parse).", LOOK_AT_VICTIM },
    { "virtprof-is-neither-limited-nor-a-victim",
      STARVED_WEB("host", "culprit=4") "tenant id=4 name=virtprof runtime=virtprof\n"
      "usage tenant=4 role=task cpu_ns=600ms wait_ns=400ms quota_ns=0",
      "host-work", "behind virtprof itself", NULL, "cost of measuring" },
    { "a-little-of-virtprof-hides-no-pinning",
      WEB("400ms", "600ms") "vcpu id=5 cpus=1\n tenant id=4 name=virtprof runtime=virtprof\n"
      "blame victim=2 role=vcpu cause=neighbour culprit=3 wait_ns=450ms\n"
      "blame victim=2 role=vcpu cause=host culprit=4 wait_ns=150ms\n" IDLE("100ms", "0", "970ms"),
      "noisy-neighbour", "45% behind", "virsh vcpupin web-01 0 1,2 --live" },

    { "spare-cpus-of-its-own-node-come-first",
      PINNED_WEB IDLE("600ms", "0", "1s") "cpu cpu=0 node=0\n cpu cpu=1 node=0\n cpu cpu=2 node=1",
      "noisy-neighbour", "60% behind", "virsh vcpupin web-01 0 1,0 --live", "until the VM stops" },
    { "spare-cpus-of-another-node-are-not-advised",
      PINNED_WEB IDLE("0", "0", "1s") "cpu cpu=0 node=0\n cpu cpu=1 node=0\n cpu cpu=2 node=1",
      "noisy-neighbour pinning", "60% behind", LOOK_AT_VICTIM },
    { "pinning-that-has-been-changed",
      STARVED_WEB("neighbour", "culprit=3") IDLE("0", "0", "1s")
      "former_pinning id=1 tenant=2 vcpu=5 cpus=1 until_ns=2s",
      "noisy-neighbour", "60% behind", NULL, "changed since" },
    { "a-container-is-unpinned", PINNED("3") "tenant id=3 cpuset=1",
      "noisy-neighbour", "batch", "docker update --cpuset-cpus 1,2 batch" },
    { "a-cpuset-does-not-undo-taskset", PINNED("3") "tenant id=3 cpuset=0-2",
      "noisy-neighbour", "batch", NULL, "taskset" },
    { "allowed-cpus-on-v2", PINNED("4") "meta cgroup_version=2",
      "noisy-neighbour", "backup", "systemctl set-property --runtime backup.service AllowedCPUs=1,2" },
    { "no-allowed-cpus-on-v1", PINNED("4") "meta cgroup_version=1",
      "noisy-neighbour", "backup", NULL, "CPU 2 too" },
    { "no-affinity-for-proxmox", PINNED_WEB IDLE("0", "0", "1s") "tenant id=2 runtime=proxmox runtime_id=100",
      "noisy-neighbour", "web-01", NULL, "CPU 2 too" },
    { "emulatorpin-does-not-move-io-threads",
      STARVED_WEB("self", "culprit=2") "usage tenant=2 role=io cpu_ns=600ms wait_ns=0 quota_ns=0\n"
      "vcpu id=5 cpus=2\n" IDLE("100ms", "200ms", "0"),
      "own-threads", "behind its own threads", NULL, "iothreadpin" },
    { "iothread-quota", BUSY_WEB "usage tenant=2 role=io cpu_ns=100ms wait_ns=900ms quota_ns=900ms",
      "own-quota", "45% of the time",
      "virsh schedinfo web-01 --live emulator_quota=-1 iothread_quota=-1 global_quota=-1" },
    { "no-command-for-a-pods-container", BEHIND_BATCH "tenant id=3 name=shop/web/app cgroup=/kubepods/pod1/c3",
      "noisy-neighbour", "shop/web/app", LOOK_AT_VICTIM },
    { "no-command-for-a-nested-container", BEHIND_BATCH "tenant id=3 name=outer/c3 parent=4",
      "noisy-neighbour", "outer/c3", LOOK_AT_VICTIM },
    { "no-command-for-a-rootless-container",
      BEHIND_BATCH "tenant id=3 cgroup=/user.slice/user-7.slice/user@7.service/docker-c3.scope",
      "noisy-neighbour", "batch", LOOK_AT_VICTIM },
    { "no-command-for-podman", BEHIND_BATCH "tenant id=3 runtime=podman",
      "noisy-neighbour", "batch", LOOK_AT_VICTIM },
    { "no-cpus-for-a-container-with-a-period", BEHIND_BATCH "tenant id=3 quota_us=50000 period_us=50000",
      "noisy-neighbour", "batch", LOOK_AT_VICTIM },
    { "v1-takes-no-limit-below-a-vcpus",
      WEB("600ms", "0") BATCH("cpu_ns=400ms wait_ns=600ms quota_ns=0") "meta cgroup_version=1\n"
      "blame victim=3 role=task cause=neighbour culprit=2 wait_ns=600ms\n vcpu id=5 quota_us=80000 period_us=100000",
      "noisy-neighbour", "VM web-01", "virtprof report --view processes --victim batch" },

    { "an-import-has-no-samples-by-victim", STARVED_WEB("neighbour", "culprit=3") "meta source=import",
      "noisy-neighbour", "batch", "virtprof report --view cpus" },

    { "host-steal", BUSY_WEB STOLEN("400ms", "300ms"), "host-steal", "50% of the time that one was wanted" },
    { "a-little-host-steal", BUSY_WEB STOLEN("0", "20ms"), "" },
};
// clang-format on

static Table *stage_findings(const char *script, const Filter *filter)
{
    g_autoptr(Scratch) scratch = scratch_new();
    g_autoptr(GError) error = NULL;
    g_autofree char *whole = g_strconcat(SCENE, script, "\nseconds 2", NULL);
    const char *path = scratch_path(scratch, "data");
    stage_recording(path, whole);
    g_autoptr(Recording) recording = recording_open(path, &error);
    g_assert_no_error(error);
    g_autoptr(Analysis) analysis = analysis_new(recording, filter, &error);
    g_assert_no_error(error);
    Table *findings = view_table(analysis, "findings", &error);
    g_assert_no_error(error);
    return findings;
}

#define assert_has(text, words) g_assert_cmpstr(strstr(text, words) ? (words) : (text), ==, words)

static void test_case(const void *data)
{
    const Case *expected = data;
    g_autoptr(Table) findings = stage_findings(expected->script, NULL);
    g_autoptr(GString) codes = g_string_new(NULL);
    for (size_t row = 0; row < table_length(findings); row++) {
        g_string_append_printf(codes, "%s%s", row ? " " : "", table_text(findings, row, "code"));
        for (const char *const *part = COLUMNS("finding", "evidence", "advice"); *part; part++)
            g_assert_false(g_regex_match_simple("\\b(nan|inf|null)\\b|^$",
                                                table_text(findings, row, *part), 0, 0));
    }
    g_assert_cmpstr(codes->str, ==, expected->codes);
    if (table_length(findings) == 0)
        return;
    assert_has(table_text(findings, 0, "finding"), expected->words);
    assert_has(table_text(findings, 0, "advice"), expected->advice ?: "");
    g_assert_cmpstr(table_text(findings, 0, "command"), ==, expected->command);
    g_assert_true(g_str_has_suffix(table_text(findings, 0, "advice"), expected->command ?: "."));
}

static void test_every_vcpu_is_unpinned_within_its_own_node(void)
{
    // Of each node's 16 CPUs, the first 6 carry a vCPU each, the next is spare, and the rest busy.
    g_autoptr(GString) script = g_string_new("usage tenant=2 role=vcpu cpu_ns=6s wait_ns=6s\n");
    g_autoptr(GString) expected = g_string_new(NULL);
    for (int cpu = 0, vcpu = 0; cpu < 32; cpu++) {
        g_string_append_printf(script,
                               "cpu cpu=%d node=%d\n cpu_time cpu=%d wall_ns=1s idle_ns=%ds\n", cpu,
                               cpu / 16, cpu, cpu % 16 == 6);
        if (cpu % 16 >= 6)
            continue;
        g_string_append_printf(script,
                               "vcpu id=%d tenant=2 vcpu=%d cpus=%d\n"
                               "budget vcpu=%d wall_ns=1s run_ns=500ms wait_ns=500ms\n",
                               5 + vcpu, vcpu, cpu, 5 + vcpu);
        g_string_append_printf(expected, "%svirsh vcpupin web-01 %d %d,%d --live",
                               vcpu ? " && " : "", vcpu, cpu, cpu < 16 ? 6 : 22);
        vcpu++;
    }
    g_autoptr(Table) findings = stage_findings(script->str, NULL);
    g_assert_cmpstr(table_text(findings, 0, "code"), ==, "pinning");
    g_assert_cmpstr(table_text(findings, 0, "command"), ==, expected->str);
}

// It is pinned to CPU 1 for 3 s, and to CPU 0 for 2 s more.
static void assert_judged_on(const char *first, const char *then, const Filter *filter,
                             const char *words)
{
    g_autofree char *script =
        g_strconcat("former_pinning id=1 tenant=2 vcpu=5 cpus=1 until_ns=3s\n vcpu id=5 cpus=0\n",
                    first, IDLE("0", "0", "1s") "seconds 3\n", then, IDLE("0", "0", "1s"), NULL);
    g_autoptr(Table) findings = stage_findings(script, filter);
    assert_has(table_text(findings, 0, "finding"), words);
}

static void test_a_window_is_judged_by_the_pinning_under_which_the_tenant_waited(void)
{
    const char *starved = WEB("400ms", "600ms"), *served = BUSY_WEB;
    assert_judged_on(starved, starved, &(Filter){ .to = "3" }, "was pinned to busy CPU 1,");
    assert_judged_on(starved, starved, &(Filter){ .from = "3" }, "is pinned to busy CPU 0,");
    assert_judged_on(starved, served, NULL, "was pinned to busy CPU 1,");
    assert_judged_on(served, starved, NULL, "is pinned to busy CPU 0,");
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_set_nonfatal_assertions();
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *path = g_strconcat("/findings/", cases[i].name, NULL);
        g_test_add_data_func(path, &cases[i], test_case);
    }
    g_test_add_func("/findings/every-vcpu-is-unpinned",
                    test_every_vcpu_is_unpinned_within_its_own_node);
    g_test_add_func("/findings/pinning-of-the-window",
                    test_a_window_is_judged_by_the_pinning_under_which_the_tenant_waited);
    return g_test_run();
}
