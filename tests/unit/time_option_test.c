#include "host/analysis/time_option.h"

// A recording of ten minutes that began at 2025-03-01 23:55:00.25 in a zone an hour ahead of UTC.
static const Figure STARTED_NS = 1740869700250000000;
static const Span EXTENT = { 0, 600 * NS_PER_S };

static void test_each_spelling_gives_its_time(void)
{
    static const struct {
        const char *text;
        int64_t ms;
    } cases[] = {
        { "90", 90000 },
        { "1.5s", 1500 },
        { ".5", 500 },
        { "2m", 120000 },
        { "-30", 570000 },
        { "-0", 600000 },
        { "23:56", 59750 },
        { "23:55:10.5", 10250 },
        { "0:01", 359750 },
        { "23:50", -300250 },
        { "2025-03-02 00:01:00", 359750 },
        { "2025-03-01T23:01Z", 359750 },
        { "2025-03-01T18:01:00-05:00", 359750 },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GError) error = NULL;
        int64_t time_ns = 0;
        time_option_parse(cases[i].text, EXTENT, STARTED_NS, &time_ns, &error);
        g_assert_no_error(error);
        g_assert_cmpint(time_ns, ==, cases[i].ms * 1000000);
    }
}

static void test_what_is_no_time_is_refused(void)
{
    const char *texts[] = { "",      "soon", "1e3",        "nan",         "5x",
                            "25:00", ":",    "2025-03-01", "2025-03-01 ", "\xff:1" };
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++) {
        g_autoptr(GError) error = NULL;
        int64_t time_ns;
        g_assert_false(time_option_parse(texts[i], EXTENT, STARTED_NS, &time_ns, &error));
        g_assert_error(error, G_OPTION_ERROR, G_OPTION_ERROR_BAD_VALUE);
    }
}

static void test_a_clock_time_needs_to_know_when_the_recording_began(void)
{
    int64_t time_ns;
    g_assert_false(time_option_parse("23:56", EXTENT, UNKNOWN, &time_ns, NULL));
    g_assert_true(time_option_parse("56", EXTENT, UNKNOWN, &time_ns, NULL));
}

static void test_a_time_of_day_is_the_latest_and_its_end_follows_it(void)
{
    const int64_t hour_ns = 3600 * NS_PER_S;
    Figure midnight_ns = 1740783600 * NS_PER_S;
    Span span, week = { 0, (7 * 24 + 9) * hour_ns };
    g_assert_true(time_option_parse_span("08:00", "22:00", week, midnight_ns, &span, NULL));
    g_assert_cmpint(span.start_ns, ==, (7 * 24 + 8) * hour_ns);
    g_assert_cmpint(span.end_ns, ==, (7 * 24 + 22) * hour_ns);
    g_assert_true(time_option_parse_span("23:00", "01:00", week, midnight_ns, &span, NULL));
    g_assert_cmpint(span.start_ns, ==, (7 * 24 - 1) * hour_ns);
    g_assert_cmpint(span.end_ns, ==, (7 * 24 + 1) * hour_ns);
}

int main(int argc, char **argv)
{
    g_setenv("TZ", "CET-1", true);
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/time_option/spellings", test_each_spelling_gives_its_time);
    g_test_add_func("/time_option/refusals", test_what_is_no_time_is_refused);
    g_test_add_func("/time_option/unknown-start",
                    test_a_clock_time_needs_to_know_when_the_recording_began);
    g_test_add_func("/time_option/latest", test_a_time_of_day_is_the_latest_and_its_end_follows_it);
    return g_test_run();
}
