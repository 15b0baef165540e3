#include "guest/change.h"
#include "guest/wire.h"

#include <glib.h>

#define BOOT "0f1e2d3c-4b5a-6978-8796-a5b4c3d2e1f0"
#define LINE_START "virtprof 1 boot=" BOOT " uptime_ms=5000 load1_milli=520 runnable=2"

typedef struct {
    char *uptime;
    char *stat;
} Proc;

static Reading last, now;
static Change change;

static const char *serve(const char *path, void *data)
{
    const Proc *proc = data;
    const char *const files[][2] = {
        { "proc/sys/kernel/random/boot_id", BOOT "\n" },
        { "proc/loadavg", "1.52 0.40 0.31 3/211 4077\n" },
        { "proc/pressure/io", "some avg10=0.00 avg60=0.00 avg300=0.00 total=77\nfull total=5\n" },
        { "proc/uptime", proc->uptime },
        { "proc/stat", proc->stat },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(files); i++)
        if (g_str_equal(path, files[i][0]))
            return files[i][1];
    return NULL;
}

// CPUS are lines of /proc/stat: user nice system idle iowait irq softirq steal guest guest_nice.
static ChangeStatus read_at(int second, const char *cpus)
{
    g_autofree char *uptime = g_strdup_printf("%d.00 1.00\n", second);
    g_autofree char *stat = g_strdup_printf("cpu  1 1 1 1 1 1 1 1 1 1\n%s\nintr 5 0 0\n", cpus);
    now = (Reading){ 0 };
    g_assert_null(reading_take(&now, serve, &(Proc){ uptime, stat }));
    return change_since(&last, &now, &change);
}

static void begin(const char *cpus)
{
    last = (Reading){ 0 };
    g_assert_cmpint(read_at(100, cpus), ==, CHANGE_RESET);
}

static void test_load_and_pressure_are_read(void)
{
    begin("cpu0 0 0 0 0 0 0 0 0 0 0");
    g_assert_cmpint(now.load1_milli, ==, 1520);
    g_assert_cmpint(now.runnable, ==, 2);
    g_assert_cmpint(now.pressure_us[PRESSURE_IO], ==, 77);
    g_assert_cmpint(now.pressure_us[PRESSURE_CPU], ==, READING_ABSENT);
}

static void test_falling_steal_is_a_reset(void)
{
    begin("cpu0 0 0 0 0 0 0 0 9000 0 0");
    g_assert_cmpint(read_at(101, "cpu0 80 0 0 0 0 0 0 40 0 0"), ==, CHANGE_RESET);
    g_assert_cmpint(read_at(102, "cpu0 160 0 0 0 0 0 0 60 0 0"), ==, CHANGE_VALID);
    g_assert_cmpint(change.steal_ms, ==, 200);
    g_assert_cmpint(change.elapsed_ms, ==, 1000);
}

static void test_steal_that_outruns_time_is_invalid(void)
{
    begin("cpu0 0 0 0 0 0 0 0 40 0 0\ncpu1 0 0 0 0 0 0 0 0 0 0");
    g_assert_cmpint(read_at(101, "cpu0 0 0 0 0 0 0 0 190 0 0\ncpu1 0 0 0 100 0 0 0 0 0 0"), ==,
                    CHANGE_INVALID);
    g_assert_cmpint(read_at(102, "cpu0 0 0 0 0 0 0 0 200 0 0\ncpu1 0 0 0 200 0 0 0 0 0 0"), ==,
                    CHANGE_VALID);
    g_assert_cmpint(change.steal_ms, ==, 100);
}

static void test_user_time_includes_guest_time(void)
{
    begin("cpu0 0 0 0 0 0 0 0 0 0 0");
    g_assert_cmpint(read_at(101, "cpu0 60 0 10 30 0 0 0 0 50 0"), ==, CHANGE_VALID);
    g_assert_cmpint(change.busy_ms + change.idle_ms + change.steal_ms, ==, 1000);
}

static void test_idle_time_may_step_back(void)
{
    begin("cpu0 0 0 0 700400 0 0 0 0 0 0");
    g_assert_cmpint(read_at(101, "cpu0 70 0 0 700399 0 0 0 30 0 0"), ==, CHANGE_VALID);
    g_assert_cmpint(change.idle_ms, ==, 0);
    g_assert_cmpint(change.steal_ms, ==, 300);
    g_assert_cmpint(read_at(102, "cpu0 80 0 0 700480 0 0 0 40 0 0"), ==, CHANGE_VALID);
    g_assert_cmpint(change.idle_ms, ==, 800);
    g_assert_cmpint(change.steal_ms, ==, 100);
}

static void test_cpus_may_come_and_go(void)
{
    begin("cpu0 0 0 0 0 0 0 0 10 0 0\ncpu1 0 0 0 0 0 0 0 5000 0 0");
    g_assert_cmpint(read_at(101, "cpu0 0 0 0 0 0 0 0 20 0 0\ncpu2 0 0 0 0 0 0 0 7000 0 0"), ==,
                    CHANGE_VALID);
    g_assert_cmpint(change.steal_ms, ==, 100);
    g_assert_cmpint(read_at(102, "cpu0 0 0 0 0 0 0 0 30 0 0\ncpu2 0 0 0 0 0 0 0 7020 0 0"), ==,
                    CHANGE_VALID);
    g_assert_cmpint(change.steal_ms, ==, 300);
}

static void test_a_late_reading_is_ignored(void)
{
    begin("cpu0 0 0 0 0 0 0 0 50 0 0");
    g_assert_cmpint(read_at(99, "cpu0 0 0 0 0 0 0 0 40 0 0"), ==, CHANGE_STALE);
    g_assert_cmpint(read_at(101, "cpu0 0 0 0 0 0 0 0 60 0 0"), ==, CHANGE_VALID);
    g_assert_cmpint(change.steal_ms, ==, 100);
}

static void test_the_largest_reading_survives_the_wire(void)
{
    static char line[WIRE_MAX_LINE];
    const int64_t most = READING_MAX_FIGURE;
    last = (Reading){ BOOT, most, most, most, { most, READING_ABSENT, 0 }, READING_MAX_CPUS };
    for (int i = 0; i < READING_MAX_CPUS; i++)
        last.cpus[i] = (CpuReading){ most - i, most, most - 1, most - 2 };
    line[wire_format(&last, line) - 1] = '\0';
    g_assert_true(wire_parse(line, &now));
    g_assert_cmpmem(now.cpus, sizeof now.cpus, last.cpus, sizeof last.cpus);
    g_assert_cmpmem(now.pressure_us, sizeof now.pressure_us, last.pressure_us,
                    sizeof last.pressure_us);
}

static void test_a_line_is_found_after_a_cut_one(void)
{
    g_assert_true(
        wire_parse(LINE_START " cpu=0,1,2" LINE_START " new=x cpu=0,10,20,30 end\r", &now));
    g_assert_cmpuint(now.cpu_count, ==, 1);
    g_assert_cmpint(now.cpus[0].steal_ms, ==, 30);
}

static void test_bad_lines_are_refused(void)
{
    static const char *const lines[] = {
        "",
        LINE_START " cpu=0,10,20,3",
        LINE_START " end",
        LINE_START " cpu=0,10,20,-3 end",
        LINE_START " cpu=0,10,20,99999999999999999999 end",
        "virtprof 2 boot=" BOOT " uptime_ms=1 load1_milli=0 runnable=0 cpu=0,1,2,3 end",
        "virtprof 1 boot=" BOOT " load1_milli=0 runnable=0 cpu=0,1,2,3 end",
    };
    for (size_t i = 0; i < G_N_ELEMENTS(lines); i++)
        g_assert_false(wire_parse(lines[i], &now));
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/guest_reading/load_and_pressure_are_read", test_load_and_pressure_are_read);
    g_test_add_func("/guest_reading/falling_steal_is_a_reset", test_falling_steal_is_a_reset);
    g_test_add_func("/guest_reading/steal_that_outruns_time_is_invalid",
                    test_steal_that_outruns_time_is_invalid);
    g_test_add_func("/guest_reading/user_time_includes_guest_time",
                    test_user_time_includes_guest_time);
    g_test_add_func("/guest_reading/idle_time_may_step_back", test_idle_time_may_step_back);
    g_test_add_func("/guest_reading/cpus_may_come_and_go", test_cpus_may_come_and_go);
    g_test_add_func("/guest_reading/a_late_reading_is_ignored", test_a_late_reading_is_ignored);
    g_test_add_func("/guest_reading/the_largest_reading_survives_the_wire",
                    test_the_largest_reading_survives_the_wire);
    g_test_add_func("/guest_reading/a_line_is_found_after_a_cut_one",
                    test_a_line_is_found_after_a_cut_one);
    g_test_add_func("/guest_reading/bad_lines_are_refused", test_bad_lines_are_refused);
    return g_test_run();
}
