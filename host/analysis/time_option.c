#include "host/analysis/time_option.h"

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

static bool parse_time_of_day(const char *text, Span extent, Figure started_ns, double *time_ns)
{
    g_autoptr(GDateTime) end =
        g_date_time_new_from_unix_local(((double)started_ns + extent.end_ns) / 1e9);
    *time_ns = INFINITY;
    for (int days = 1; end && days >= -1; days--) {
        g_autoptr(GDateTime) day = g_date_time_add_days(end, days);
        g_autofree char *date = g_date_time_format(day, "%F");
        g_autoptr(GDateTime) moment = parse_date_and_time(date, text);
        if (moment &&
            distance_ns(since(moment, started_ns), extent) < distance_ns(*time_ns, extent))
            *time_ns = since(moment, started_ns);
    }
    return isfinite(*time_ns);
}

static bool parse_clock(const char *text, Span extent, Figure started_ns, double *time_ns)
{
    if (!g_regex_match_simple("^\\d{4}-\\d\\d-\\d\\d[T ]", text, G_REGEX_RAW, 0))
        return strchr(text, ':') && parse_time_of_day(text, extent, started_ns, time_ns);
    g_autoptr(GDateTime) moment = parse_date_and_time(text, text + strlen("2025-03-01T"));
    if (moment)
        *time_ns = since(moment, started_ns);
    return moment;
}

bool time_option_parse(const char *text, Span extent, Figure started_ns, int64_t *time_ns,
                       GError **error)
{
    double exact_ns;
    if (!parse_offset(text, extent, &exact_ns)) {
        if (!parse_clock(text, extent, MAX(started_ns, 0), &exact_ns)) {
            g_set_error(error, G_OPTION_ERROR, G_OPTION_ERROR_BAD_VALUE,
                        "%s: not a time" HINT "give seconds from the start (90), before the end "
                        "(-30), or a time of day (14:03:20)",
                        text);
            return false;
        }
        if (started_ns < 0) {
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

bool time_option_parse_span(const char *from, const char *to, Span extent, Figure started_ns,
                            Span *span, GError **error)
{
    *span = extent;
    if (from && !time_option_parse(from, extent, started_ns, &span->start_ns, error))
        return false;
    if (from && to && strchr(to, ':'))
        extent = (Span){ span->start_ns, span->start_ns + MAX_FOLLOWING_NS };
    return !to || time_option_parse(to, extent, started_ns, &span->end_ns, error);
}
