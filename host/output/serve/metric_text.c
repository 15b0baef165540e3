#include "host/output/serve/metric_text.h"

#include <inttypes.h>

enum {
    MAX_LABEL_CHARACTERS = 200
};

static size_t count_plain_bytes(const char *text)
{
    size_t count = 0;
    while (g_ascii_isprint(text[count]) && text[count] != '"' && text[count] != '\\')
        count++;
    return count;
}

void metric_text_append_value(GString *out, const char *text)
{
    size_t plain = count_plain_bytes(text);
    if (!text[plain]) {
        g_string_append_len(out, text, MIN(plain, MAX_LABEL_CHARACTERS));
        return;
    }
    g_autofree char *mended = g_utf8_validate(text, -1, NULL) ? NULL : g_utf8_make_valid(text, -1);
    const char *at = mended ?: text;
    for (int count = 0; *at && count < MAX_LABEL_CHARACTERS; count++, at = g_utf8_next_char(at)) {
        if (*at == '"' || *at == '\\')
            g_string_append_c(out, '\\');
        gunichar character = g_utf8_get_char(at);
        g_string_append_unichar(out, g_unichar_iscntrl(character) ? 0xfffd : character);
    }
}

void metric_text_append_label(GString *labels, const char *label, const char *text)
{
    g_string_append(labels, labels->len ? "," : "");
    g_string_append(g_string_append(labels, label), "=\"");
    metric_text_append_value(labels, text);
    g_string_append_c(labels, '"');
}

MetricText metric_text_make(int64_t time_ms)
{
    MetricText page = { g_string_new(NULL), "\n" };
    if (time_ms != METRICS_NO_TIME)
        g_snprintf(page.line_end, sizeof page.line_end, " %" PRId64 "\n", time_ms);
    return page;
}

static const char *type_of(const Family *family)
{
    if (family->kind == FAMILY_HISTOGRAM)
        return "histogram";
    return g_str_has_suffix(family->name, "_total") ? "counter" : "gauge";
}

void metric_text_begin(MetricText *page, const Family *family)
{
    page->family = family;
    page->has_billionths =
        strstr(family->name, "_seconds") || g_str_has_suffix(family->name, "_ratio");
    g_string_append_printf(page->text, "# HELP %s %s\n# TYPE %s %s\n", family->name, family->help,
                           family->name, type_of(family));
    unsigned count = family_count_bounds(family);
    for (unsigned i = 0; i < count; i++) {
        char number[G_ASCII_DTOSTR_BUF_SIZE];
        g_ascii_formatd(number, sizeof number, "%.12g", (double)family->bounds_ns[i] / NS_PER_S);
        g_snprintf(page->bounds[i], sizeof *page->bounds, ",le=\"%s\"", number);
    }
    g_strlcpy(page->bounds[count], ",le=\"+Inf\"", sizeof *page->bounds);
}

static void append_line(MetricText *page, const char *suffix, const char *labels,
                        const char *last_label, int64_t value, bool has_billionths)
{
    char number[32];
    if (has_billionths)
        g_snprintf(number, sizeof number, " %" PRId64 ".%09d", (int64_t)(value / NS_PER_S),
                   (int)(value % NS_PER_S));
    else
        g_snprintf(number, sizeof number, " %" PRId64, value);
    GString *out = g_string_append(g_string_append(page->text, page->family->name), suffix);
    if (*labels) {
        g_string_append(g_string_append_c(out, '{'), labels);
        g_string_append_c(g_string_append(out, last_label), '}');
    }
    g_string_append(g_string_append(out, number), page->line_end);
}

void metric_text_add(MetricText *page, const char *labels, int64_t value)
{
    append_line(page, "", labels, "", value, page->has_billionths);
}

void metric_text_add_histogram(MetricText *page, const char *labels, const int64_t *counts,
                               int64_t sum_ns)
{
    int64_t total = 0;
    for (unsigned i = 0, last = family_count_bounds(page->family); i <= last; i++)
        append_line(page, "_bucket", labels, page->bounds[i], total += counts[i], false);
    append_line(page, "_sum", labels, "", sum_ns, true);
    append_line(page, "_count", labels, "", total, false);
}
