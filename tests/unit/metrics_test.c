#include "host/output/serve/metrics.h"
#include "tests/fixtures/scratch.h"
#include "tests/fixtures/stage.h"

#define WEB "tenant id=2 name=web key=web kind=vm\n"
#define WEB_CPU "virtprof_cpu_seconds_total{tenant=\"web\",kind=\"vm\"} "

// Stages the script as it stands, as if the recording had grown to that, and takes a scrape.
static char *scrape(Metrics *metrics, const GString *script)
{
    g_autoptr(Scratch) scratch = scratch_new();
    const char *path = scratch_path(scratch, "live.data");
    stage_recording(path, script->str);
    g_autoptr(GError) error = NULL;
    g_autoptr(Recording) recording = recording_open(path, &error);
    g_assert_no_error(error);
    metrics_update(metrics, recording, &error);
    g_assert_no_error(error);
    g_autoptr(GBytes) page = metrics_render(metrics, METRICS_NO_TIME);
    return g_strndup(g_bytes_get_data(page, NULL), g_bytes_get_size(page));
}

static unsigned count_of(const char *page, const char *text)
{
    unsigned count = 0;
    for (; (page = strstr(page, text)); page++)
        count++;
    return count;
}

static void test_each_second_counts_once(void)
{
    g_autoptr(Metrics) metrics = metrics_new();
    g_autoptr(GString) script =
        g_string_new(WEB "usage tenant=2 role=vcpu cpu_ns=250ms\nseconds 4\n");
    g_autofree char *first = scrape(metrics, script);
    g_autofree char *again = scrape(metrics, script);
    g_string_append(script, "usage tenant=2 role=vcpu cpu_ns=500ms\nseconds 3\n");
    g_autofree char *later = scrape(metrics, script);
    g_assert_nonnull(strstr(first, WEB_CPU "1.000000000\n"));
    g_assert_cmpstr(again, ==, first);
    g_assert_nonnull(strstr(later, WEB_CPU "2.500000000\n"));
    g_assert_null(strstr(later, "virtprof_wait_seconds_total{")); // it is unknown
}

static void test_a_departed_tenant_expires(void)
{
    g_autoptr(Metrics) metrics = metrics_new();
    g_autoptr(GString) script = g_string_new(WEB "usage tenant=2 role=vcpu cpu_ns=1s\nseconds 1\n");
    g_free(scrape(metrics, script));
    g_string_append(script, "tenant id=2 gone_ns=1s\nseconds 299\n");
    g_autofree char *soon = scrape(metrics, script);
    g_string_append(script, "seconds 2\n");
    g_autofree char *later = scrape(metrics, script);
    g_assert_nonnull(strstr(soon, WEB_CPU "1.000000000\n"));
    g_assert_null(strstr(later, "web"));
}

static void test_names_that_print_alike_share_a_series(void)
{
    g_autoptr(Metrics) metrics = metrics_new();
    g_autoptr(GString) script = g_string_new("tenant id=2 'name=a\\n' key=2 kind=vm\n"
                                             "tenant id=3 'name=a\\377' key=3 kind=vm\n"
                                             "usage tenant=2 role=vcpu cpu_ns=1s\n"
                                             "usage tenant=3 role=vcpu cpu_ns=2s\nseconds 1\n");
    g_autofree char *page = scrape(metrics, script);
    g_assert_nonnull(strstr(page, "{tenant=\"a\ufffd\",kind=\"vm\"} 3.000000000\n"));
}

static void add_culprit(GString *script, int id, int wait_ms)
{
    g_string_append_printf(script,
                           "tenant id=%d name=c%d key=c%d kind=container\n"
                           "blame victim=2 role=vcpu cause=neighbour culprit=%d wait_ns=%dms\n",
                           id, id, id, id, wait_ms);
}

static void test_only_the_largest_culprits_have_series(void)
{
    const char *waiting = "usage tenant=2 role=vcpu wait_ns=1s\nseconds 1\n";
    g_autoptr(Metrics) metrics = metrics_new();
    g_autoptr(GString) script = g_string_new(WEB);
    for (int id = 10; id < 30; id++)
        add_culprit(script, id, id);
    g_autofree char *crowd = scrape(metrics, g_string_append(script, waiting));
    add_culprit(script, 40, 900);
    g_autofree char *newcomer = scrape(metrics, g_string_append(script, waiting));

    g_assert_cmpuint(count_of(crowd, "culprit=\""), ==, 5);
    g_assert_nonnull(strstr(crowd, "culprit=\"c25\"} 0.025"));
    g_assert_nonnull(strstr(crowd, "cause=\"neighbour\"} 0.390"));
    g_assert_cmpuint(count_of(newcomer, "culprit=\""), ==, 5);
    g_assert_nonnull(strstr(newcomer, "culprit=\"c40\"} 0.900"));
    g_assert_null(strstr(newcomer, "culprit=\"c25\""));
}

static void test_a_shared_quota_is_a_quota(void)
{
    g_autoptr(Metrics) metrics = metrics_new();
    g_autoptr(GString) script =
        g_string_new(WEB "tenant id=3 name=hog key=hog kind=vm\n"
                         "usage tenant=2 role=vcpu cpu_ns=100ms wait_ns=900ms quota_ns=900ms\n"
                         "throttle tenant=2 role=vcpu cause=shared-quota culprit=3 wait_ns=600ms\n"
                         "seconds 1\n");
    g_autofree char *page = scrape(metrics, script);
    g_assert_nonnull(strstr(page, "cause=\"quota\"} 0.900000000\n"));
    g_assert_nonnull(strstr(page, "culprit=\"hog\"} 0.600000000\n"));
    g_assert_null(strstr(page, "shared-quota"));
}

static void test_nobody_is_blamed_for_its_own_use_of_a_shared_quota(void)
{
    g_autoptr(Metrics) metrics = metrics_new();
    g_autoptr(GString) script =
        g_string_new(WEB "usage tenant=2 role=vcpu cpu_ns=100ms wait_ns=900ms quota_ns=900ms\n"
                         "throttle tenant=2 role=vcpu cause=shared-quota culprit=2 wait_ns=600ms\n"
                         "seconds 1\n");
    g_autofree char *page = scrape(metrics, script);
    g_assert_nonnull(strstr(page, "cause=\"quota\"} 0.900000000\n"));
    g_assert_null(strstr(page, "culprit=\"web\""));
}

static void add_interface(GString *script, const char *name, int number, int bytes)
{
    g_string_append_printf(script,
                           "net tenant=2 interface=%s%d rx_bytes=%d tx_bytes=%d\n"
                           "usage tenant=2 role=vcpu cpu_ns=1ms\n",
                           name, number, bytes, bytes);
}

#define RECEIVED(interface, bytes)                                                                 \
    "bytes_total{tenant=\"web\",interface=\"" interface "\",direction=\"receive\"} " bytes "\n"

static void test_dead_interfaces_give_way(void)
{
    g_autoptr(Metrics) metrics = metrics_new();
    g_autoptr(GString) script = g_string_new(WEB);
    add_interface(script, "eth", 0, 1);
    for (int i = 0; i < 31; i++)
        add_interface(script, "old", i, 100);
    g_free(scrape(metrics, g_string_append(script, "seconds 1\n")));
    add_interface(script, "eth", 0, 1);
    for (int i = 0; i < 31; i++)
        add_interface(script, "new", i, 100);
    g_autofree char *page = scrape(metrics, g_string_append(script, "seconds 1\n"));
    g_assert_cmpuint(count_of(page, "interface=\"new"), ==, 62);
    g_assert_cmpuint(count_of(page, "interface=\"old"), ==, 0);
    g_assert_nonnull(strstr(page, RECEIVED("eth0", "2")));

    add_interface(script, "eth", 0, 1);
    g_autofree char *later = scrape(metrics, g_string_append(script, "seconds 3601\n"));
    g_assert_cmpuint(count_of(later, "interface=\""), ==, 2);
}

static void test_rows_past_the_limit_are_summed(void)
{
    g_autoptr(Metrics) metrics = metrics_new();
    g_autoptr(GString) script = g_string_new(WEB);
    for (int i = 0; i < 40; i++)
        add_interface(script, "veth", i, 100);
    g_autofree char *page = scrape(metrics, g_string_append(script, "seconds 1\n"));
    g_assert_cmpuint(count_of(page, "interface=\"veth"), ==, 64);
    g_assert_nonnull(strstr(page, RECEIVED("[other]", "800")));
}

#define WAITS(suffix) "virtprof_wait_duration_seconds_" suffix "{tenant=\"web\",role=\"vcpu\""

static void test_waits_make_a_histogram(void)
{
    g_autoptr(Metrics) metrics = metrics_new();
    g_autoptr(GString) script = g_string_new(
        WEB "usage tenant=2 role=vcpu wait_ns=400ms\n"
            "wait tenant=2 role=vcpu waits=111\n"
            "wait_bucket tenant=2 role=vcpu low_ns=57344 high_ns=65536 count=100\n"
            "wait_bucket tenant=2 role=vcpu low_ns=65536 high_ns=81920 count=10\n"
            "wait_bucket tenant=2 role=vcpu low_ns=335544320 high_ns=402653184 count=1\n"
            "seconds 2\n");
    g_autofree char *page = scrape(metrics, script);
    g_assert_nonnull(strstr(page, "# TYPE virtprof_wait_duration_seconds histogram\n"));
    g_assert_nonnull(strstr(page, WAITS("bucket") ",le=\"6.5536e-05\"} 200\n"));
    g_assert_nonnull(strstr(page, WAITS("bucket") ",le=\"0.000262144\"} 220\n"));
    g_assert_nonnull(strstr(page, WAITS("bucket") ",le=\"0.067108864\"} 220\n"));
    g_assert_nonnull(strstr(page, WAITS("bucket") ",le=\"+Inf\"} 222\n"));
    g_assert_nonnull(strstr(page, WAITS("sum") "} 0.800000000\n"));
    g_assert_nonnull(strstr(page, WAITS("count") "} 222\n"));
}

// The next second has this much of a stall that began at BEGAN_MS.
static void add_stall(GString *script, int began_ms, int duration_ms, bool ends)
{
    g_string_append_printf(
        script,
        "stall tenant=2 host_tid=7 role=vcpu cause=disk began_ns=%dms part_ns=1ms"
        " duration_ns=%dms ends=%d\nseconds 1\n",
        began_ms, duration_ms, ends);
}

#define STALLS(suffix) "virtprof_stall_duration_seconds_" suffix "{tenant=\"web\",cause=\"disk\""
#define LONGEST "virtprof_longest_stall_seconds{tenant=\"web\",cause=\"disk\",culprit=\"\"} "

static void test_a_stall_across_scrapes_counts_once(void)
{
    g_autoptr(Metrics) metrics = metrics_new();
    g_autoptr(GString) script = g_string_new(WEB);
    add_stall(script, 700, 300, false);
    g_autofree char *open = scrape(metrics, script);
    add_stall(script, 700, 800, true);
    g_autofree char *ended = scrape(metrics, script);
    g_assert_nonnull(strstr(open, LONGEST "0.300000000\n"));
    g_assert_null(strstr(open, STALLS("count")));
    g_assert_nonnull(strstr(ended, STALLS("bucket") ",le=\"0.5\"} 0\n"));
    g_assert_nonnull(strstr(ended, STALLS("bucket") ",le=\"1\"} 1\n"));
    g_assert_nonnull(strstr(ended, STALLS("sum") "} 0.800000000\n"));
    g_assert_nonnull(strstr(ended, STALLS("count") "} 1\n"));
}

static void test_a_peak_holds_for_five_minutes(void)
{
    g_autoptr(Metrics) metrics = metrics_new();
    g_autoptr(GString) script = g_string_new(WEB);
    add_stall(script, 0, 900, true);
    g_free(scrape(metrics, script));
    add_stall(g_string_append(script, "seconds 199\n"), 200000, 150, true);
    g_autofree char *soon = scrape(metrics, script);
    g_autofree char *later = scrape(metrics, g_string_append(script, "seconds 200\n"));
    g_autofree char *last = scrape(metrics, g_string_append(script, "seconds 101\n"));
    g_assert_nonnull(strstr(soon, LONGEST "0.900000000\n"));
    g_assert_nonnull(strstr(later, LONGEST "0.150000000\n"));
    g_assert_null(strstr(last, LONGEST));
}

#define RESIDENT "virtprof_memory_bytes{tenant=\"web\",kind=\"resident\"} "

static void test_a_level_falls_and_holds_between_readings(void)
{
    g_autoptr(Metrics) metrics = metrics_new();
    g_autoptr(GString) script =
        g_string_new(WEB "footprint tenant=2 readings=1 resident_bytes=8192\nseconds 3\n");
    g_autofree char *first = scrape(metrics, script);
    g_string_append(script, "footprint tenant=2 readings=1 resident_bytes=4096\nseconds 2\n");
    g_free(scrape(metrics, script));
    g_string_append(script, "usage tenant=2 role=vcpu cpu_ns=1ms\nseconds 700\n");
    g_autofree char *unread = scrape(metrics, script);
    g_assert_nonnull(strstr(first, RESIDENT "8192\n"));
    g_assert_nonnull(strstr(unread, RESIDENT "4096\n"));
}

static void test_a_vm_has_one_state(void)
{
    g_autoptr(Metrics) metrics = metrics_new();
    g_autoptr(GString) script = g_string_new(
        WEB "meta states=1\nstate tenant=2 state=paused reason=user state_ns=1s\nseconds 2\n");
    g_autofree char *paused = scrape(metrics, script);
    g_autofree char *resumed = scrape(metrics, g_string_append(script, "seconds 2\n"));
    g_assert_nonnull(strstr(paused, "virtprof_vm_state{tenant=\"web\",state=\"paused\"} 1\n"));
    g_assert_nonnull(strstr(resumed, "virtprof_vm_state{tenant=\"web\",state=\"running\"} 1\n"));
    g_assert_cmpuint(count_of(resumed, "virtprof_vm_state{"), ==, 1);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/metrics/each second counts once", test_each_second_counts_once);
    g_test_add_func("/metrics/a departed tenant expires", test_a_departed_tenant_expires);
    g_test_add_func("/metrics/names that print alike share a series",
                    test_names_that_print_alike_share_a_series);
    g_test_add_func("/metrics/only the largest culprits have series",
                    test_only_the_largest_culprits_have_series);
    g_test_add_func("/metrics/a shared quota is a quota", test_a_shared_quota_is_a_quota);
    g_test_add_func("/metrics/nobody is blamed for its own use of a shared quota",
                    test_nobody_is_blamed_for_its_own_use_of_a_shared_quota);
    g_test_add_func("/metrics/dead interfaces give way", test_dead_interfaces_give_way);
    g_test_add_func("/metrics/rows past the limit are summed", test_rows_past_the_limit_are_summed);
    g_test_add_func("/metrics/waits make a histogram", test_waits_make_a_histogram);
    g_test_add_func("/metrics/a stall across scrapes counts once",
                    test_a_stall_across_scrapes_counts_once);
    g_test_add_func("/metrics/a peak holds for five minutes", test_a_peak_holds_for_five_minutes);
    g_test_add_func("/metrics/a level falls and holds between readings",
                    test_a_level_falls_and_holds_between_readings);
    g_test_add_func("/metrics/a VM has one state", test_a_vm_has_one_state);
    return g_test_run();
}
