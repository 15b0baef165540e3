#include "host/analysis/time_option.h"

#include "host/analysis/repeated_hour.h"
#include "host/analysis/table.h"

#include <math.h>
#include <string.h>

static const double MAX_NS = 4e18;

// An end that is a few minutes before its start is a mistake, and not a time of the next day.
#define MAX_FOLLOWING_NS (23 * 3600 * NS_PER_S)

static bool parse_offset(const char *text, Span extent, double *time_ns)
{
    if (!g_regex_match_simple("^-?(\\d+\\.?\\d*|\\.\\d+)[smh]?$", text, G_REGEX_RAW, 0))
        return false;
    char *unit;
    double seconds = g_ascii_strtod(text, &unit);
    seconds *= *unit == 'h' ? 3600 : *unit == 'm' ? 60 : 1;
    *time_ns = seconds * 1e9 + (signbit(seconds) ? (double)extent.end_ns : 0);
    return true;
}

// ISO 8601 as GLib reads it wants the seconds, and two digits for the hour.
static GDateTime *parse_date_and_time(const char *date, const char *time)
{
    size_t length = strspn(time, "0123456789:");
    const char *hour_padding = time[0] && time[1] == ':' ? "0" : "";
    bool has_seconds = strchr(time, ':') != memrchr(time, ':', length);
    g_autofree char *text = g_strdup_printf("%.10sT%s%.*s%s%s", date, hour_padding, (int)length,
                                            time, has_seconds ? "" : ":00", time + length);
    g_autoptr(GTimeZone) zone = g_time_zone_new_local();
    return g_date_time_new_from_iso8601(text, zone);
}

static double since(GDateTime *moment, Figure started_ns)
{
    int64_t seconds = g_date_time_to_unix(moment) - started_ns / NS_PER_S;
    return seconds * 1e9 + g_date_time_get_microsecond(moment) * 1e3 - started_ns % NS_PER_S;
}

static double distance_ns(double time_ns, Span span)
{
    return fmax(fmax(span.start_ns - time_ns, time_ns - span.end_ns), 0);
}

// Of the moments that a time on the clock may mean, we take the one nearest to the extent.
typedef struct {
    Span extent;
    Figure started_ns;
    bool takes_first; // of those within the extent, and otherwise the last
} Search;

static void consider(const Search *search, double time_ns, double *best_ns)
{
    double ours = distance_ns(time_ns, search->extent);
    double theirs = distance_ns(*best_ns, search->extent);
    if (ours < theirs || (ours == theirs && (time_ns < *best_ns) == search->takes_first))
        *best_ns = time_ns;
}

static void consider_day(const Search *search, const char *date, const char *time, double *best_ns)
{
    g_autoptr(GDateTime) moment = parse_date_and_time(date, time);
    if (!moment)
        return;
    double time_ns = since(moment, MAX(search->started_ns, 0));
    consider(search, time_ns, best_ns);
    bool has_zone = strpbrk(time, "Z+-");
    if (!has_zone)
        consider(search,
                 time_ns + 1e9 * (double)repeated_hour_distance_s(g_date_time_to_unix(moment)),
                 best_ns);
}

static void consider_last_days(const Search *search, const char *time, double *best_ns)
{
    g_autoptr(GDateTime) end = g_date_time_new_from_unix_local(
        ((double)MAX(search->started_ns, 0) + search->extent.end_ns) / 1e9);
    for (int days = 1; end && days >= -1; days--) {
        g_autoptr(GDateTime) day = g_date_time_add_days(end, days);
        g_autofree char *date = g_date_time_format(day, "%F");
        consider_day(search, date, time, best_ns);
    }
}

static bool parse_clock(const char *text, const Search *search, double *time_ns)
{
    *time_ns = INFINITY;
    if (g_regex_match_simple("^\\d{4}-\\d\\d-\\d\\d[T ]", text, G_REGEX_RAW, 0))
        consider_day(search, text, text + strlen("2025-03-01T"), time_ns);
    else if (strchr(text, ':'))
        consider_last_days(search, text, time_ns);
    return isfinite(*time_ns);
}

static bool parse(const char *text, const Search *search, int64_t *time_ns, GError **error)
{
    double exact_ns;
    if (!parse_offset(text, search->extent, &exact_ns)) {
        if (!parse_clock(text, search, &exact_ns)) {
            g_set_error(error, G_OPTION_ERROR, G_OPTION_ERROR_BAD_VALUE,
                        "%s: not a time" HINT "give seconds from the start (90), before the end "
                        "(-30), or a time of day (14:03:20)",
                        text);
            return false;
        }
        if (search->started_ns < 0) {
            g_set_error(error, ANALYSIS_ERROR, 0,
                        "%s: the recording does not say when it began" HINT
                        "give seconds from its start",
                        text);
            return false;
        }
    }
    *time_ns = llround(CLAMP(exact_ns, -MAX_NS, MAX_NS));
    return true;
}

bool time_option_parse(const char *text, Span extent, Figure started_ns, int64_t *time_ns,
                       GError **error)
{
    return parse(text, &(Search){ extent, started_ns }, time_ns, error);
}

bool time_option_parse_span(const char *from, const char *to, Span extent, Figure started_ns,
                            Span *span, GError **error)
{
    *span = extent;
    if (from && !time_option_parse(from, extent, started_ns, &span->start_ns, error))
        return false;
    Search search = { extent, started_ns, .takes_first = from && to && strchr(to, ':') };
    if (search.takes_first)
        search.extent = (Span){ span->start_ns, span->start_ns + MAX_FOLLOWING_NS };
    return !to || parse(to, &search, &span->end_ns, error);
}
