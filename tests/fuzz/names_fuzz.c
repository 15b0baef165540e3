// Any bytes, as a name on its way to the screen and as something that the user typed.

#include "host/analysis/nearest.h"
#include "host/analysis/time_option.h"
#include "host/output/escape.h"
#include "host/output/grid.h"

#include <json.h>

static void assert_harmless(const char *text)
{
    g_assert_true(g_utf8_validate(text, -1, NULL));
    for (; *text; text = g_utf8_next_char(text))
        g_assert_false(g_unichar_iscntrl(g_utf8_get_char(text)));
}

static void check_json(const char *name)
{
    g_autoptr(GString) json = g_string_new(NULL);
    escape_append_json(json, name);
    assert_harmless(json->str);
    g_assert_null(strchr(json->str, '<'));
    json_object *parsed = json_tokener_parse(json->str);
    g_assert_true(json_object_is_type(parsed, json_type_string));
    if (g_str_is_ascii(name))
        g_assert_cmpstr(json_object_get_string(parsed), ==, name);
    json_object_put(parsed);
}

static void check_layout(const char *name, unsigned width)
{
    g_autoptr(Table) table = table_new("view", COLUMNS("tenant", "cpu_ns", "process"));
    table_add_text(table, name);
    table_add_figure(table, 12345);
    table_add_text(table, name);
    g_autoptr(Grid) grid = grid_new(table, width);
    assert_harmless(grid_row(grid, 0));
    g_assert_cmpuint(grid_text_width(grid_row(grid, 0)), <=, width);

    g_auto(GStrv) lines = grid_wrap(name, width);
    for (char **line = lines; *line; line++) {
        assert_harmless(*line);
        g_assert_cmpuint(grid_text_width(*line), <=, width);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autofree char *name = g_strndup((const char *)data, size);
    check_json(name);
    check_layout(name, 10 + size % 70);

    g_autoptr(GString) csv = g_string_new(NULL);
    escape_append_csv(csv, name);
    assert_harmless(csv->str);
    g_assert_null(strchr("=+-@", csv->str[csv->str[0] == '"']));

    int64_t time_ns;
    time_option_parse(name, (Span){ 0, NS_PER_S }, 1740869700 * NS_PER_S, &time_ns, NULL);
    g_free(nearest_hint(name, COLUMNS("steal", name), "views"));
    return 0;
}
