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

typedef struct {
    const char *name;
    const char *script;
    const char *codes;   // of all the findings, in order
    const char *words;   // in the first finding
    const char *command; // of the first finding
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
      "noisy-neighbour", "60% of the time that it wanted one: 60 points behind container batch (in hot_alpha).",
      "docker update --cpus 0.3 batch" },
    { "causes-that-pass-only-together",
      WEB("860ms", "140ms") "blame victim=2 role=vcpu cause=host culprit=1 wait_ns=80ms\n"
      "blame victim=2 role=vcpu cause=neighbour culprit=3 wait_ns=60ms",
      "host-work", "8 points behind the host.",
      "virtprof report --view processes --victim web-01" },
    { "service",
      STARVED_WEB("host", "culprit=4") "usage tenant=4 role=task cpu_ns=600ms wait_ns=0",
      "host-work", "behind service backup",
      "systemctl set-property --runtime backup.service CPUQuota=30%" },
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
      "noisy-neighbour pinning", "60 points", "virsh vcpupin web-01 0 1,2 --live" },
    { "pinning-with-no-spare-cpu",
      STARVED_WEB("neighbour", "culprit=3") "vcpu id=5 cpus=1\n" IDLE("300ms", "0", "300ms"),
      "noisy-neighbour", "60 points", "virtprof report --view processes --victim web-01" },
    { "overcommitted",
      STARVED_WEB("neighbour", "culprit=3") BATCH("cpu_ns=2600ms wait_ns=400ms quota_ns=0")
      "blame victim=3 role=task cause=neighbour culprit=2 wait_ns=400ms\n" IDLE("0", "0", "0"),
      "noisy-neighbour overcommitted noisy-neighbour", "web-01", "docker update --cpus 1.3 batch" },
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
      "halt-polling", "40% of a CPU", "echo 50000 > /sys/module/kvm/parameters/halt_poll_ns" },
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
};
// clang-format on

static Table *stage_findings(const char *script)
{
    g_autoptr(Scratch) scratch = scratch_new();
    g_autoptr(GError) error = NULL;
    g_autofree char *whole = g_strconcat(SCENE, script, "\nseconds 2", NULL);
    const char *path = scratch_path(scratch, "data");
    stage_recording(path, whole);
    g_autoptr(Recording) recording = recording_open(path, &error);
    g_assert_no_error(error);
    g_autoptr(Analysis) analysis = analysis_new(recording, NULL, &error);
    g_assert_no_error(error);
    Table *findings = view_table(analysis, "findings", &error);
    g_assert_no_error(error);
    return findings;
}

static void test_case(const void *data)
{
    const Case *expected = data;
    g_autoptr(Table) findings = stage_findings(expected->script);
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
    const char *claim = table_text(findings, 0, "finding");
    g_assert_cmpstr(strstr(claim, expected->words) ? expected->words : claim, ==, expected->words);
    g_assert_cmpstr(table_text(findings, 0, "command"), ==, expected->command);
    g_assert_true(g_str_has_suffix(table_text(findings, 0, "advice"), expected->command ?: "."));
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *path = g_strconcat("/findings/", cases[i].name, NULL);
        g_test_add_data_func(path, &cases[i], test_case);
    }
    return g_test_run();
}
