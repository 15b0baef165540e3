#include "host/guests/resources.h"

typedef struct {
    RowId id;
    GuestResource resource;
} Row;

struct ResourceRows {
    Writer *writer;
    RowId tenant;
    GArray *rows;
};

// These say where an address lies, but not which device answers there.
static const char *const no_devices[] = {
    "PCI Bus *", "????:??:??.?", "pnp *",   "System RAM*", "Kernel *",
    "?eserved",  "RAM buffer",   "Crash *", "*Storage",    "ACPI Tables",
};

GArray *guest_resources_new(void)
{
    return g_array_new(false, false, sizeof(GuestResource));
}

static bool is_device(const char *name)
{
    for (size_t i = 0; i < G_N_ELEMENTS(no_devices); i++)
        if (g_pattern_match_simple(no_devices[i], name))
            return false;
    return *name;
}

void guest_resources_add(GArray *resources, AccessKind access, uint64_t first, uint64_t last,
                         const char *name)
{
    GuestResource resource = { access, first, last };
    for (size_t i = 0; i < sizeof resource.name - 1 && name[i]; i++)
        resource.name[i] = g_ascii_isprint(name[i]) ? name[i] : '?';
    // A user other than root is shown zeros.
    bool is_range = last > 0 && first <= last && last <= INT64_MAX;
    if (is_range && is_device(resource.name) && resources->len < MAX_RESOURCES)
        g_array_append_val(resources, resource);
}

// As in "  c000-c03f : e1000".
static void parse_line(GArray *resources, AccessKind access, char *line)
{
    uint64_t first = g_ascii_strtoull(line, &line, 16);
    if (*line != '-')
        return;
    uint64_t last = g_ascii_strtoull(line + 1, &line, 16);
    if (g_str_has_prefix(line, " : "))
        guest_resources_add(resources, access, first, last, line + strlen(" : "));
}

void guest_resources_parse(GArray *resources, AccessKind access, const char *text)
{
    g_autofree char *copy = g_strdup(text);
    for (char *line, *rest = copy; rest && (line = strsep(&rest, "\n"));)
        parse_line(resources, access, line);
}

ResourceRows *resource_rows_new(Writer *writer, RowId tenant)
{
    ResourceRows *rows = g_new(ResourceRows, 1);
    *rows = (ResourceRows){ writer, tenant, g_array_new(false, true, sizeof(Row)) };
    return rows;
}

void resource_rows_free(ResourceRows *rows)
{
    g_array_unref(rows->rows);
    g_free(rows);
}

// NULL once the guest has used up its rows.
static Row *find_row(ResourceRows *rows, const GuestResource *wanted)
{
    GArray *array = rows->rows;
    for (Row *row = (Row *)array->data; row < (Row *)array->data + array->len; row++)
        if (row->resource.access == wanted->access && row->resource.first == wanted->first &&
            row->resource.last == wanted->last)
            return row;
    if (array->len == MAX_RESOURCES)
        return NULL;
    g_array_append_vals(array, &(Row){ writer_new_id(rows->writer) }, 1);
    return &g_array_index(array, Row, array->len - 1);
}

void resource_rows_put(ResourceRows *rows, const GArray *resources)
{
    for (unsigned i = 0; i < resources->len; i++) {
        const GuestResource *resource = &g_array_index(resources, GuestResource, i);
        Row *row = find_row(rows, resource);
        if (!row || g_str_equal(row->resource.name, resource->name))
            continue;
        row->resource = *resource;
        writer_put(rows->writer, "guest_resource", field_id("id", row->id),
                   field_id("tenant", rows->tenant),
                   field_text("access", access_kind_name(resource->access)),
                   field_bits("first", resource->first), field_bits("last", resource->last),
                   field_text("name", resource->name));
    }
}
