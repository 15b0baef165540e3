#include "host/output/escape.h"
#include "host/output/export/export.h"
#include "host/output/export/flame.h"

#include <inttypes.h>

static bool is_in_guest(const FlameNode *node)
{
    return node->frame && g_str_has_prefix(node->frame->space, "guest");
}

// Two tenants of one name would merge in a flame graph, so they go by their keys.
static bool has_namesake(const FlameNode *tenant, const FlameNode *previous)
{
    return (previous && previous->name == tenant->name) ||
           (tenant->next_sibling && tenant->next_sibling->name == tenant->name);
}

// "_[k]" is how flame graph tools know kernel frames.
static void append_step(GString *line, const FlameNode *node, const char *name)
{
    if (line->len)
        g_string_append_c(line, ';');
    if (is_in_guest(node) && !is_in_guest(node->parent))
        g_string_append(line, "[guest];");

    g_autoptr(GString) text = g_string_new(NULL);
    escape_append(text, name && *name ? name : "[unknown]");
    g_string_replace(text, ";", "\\x3b", 0);
    g_string_append(line, text->str);
    if (node->frame && g_str_has_suffix(node->frame->space, "kernel"))
        g_string_append(line, "_[k]");
}

bool export_folded(FILE *out, Analysis *analysis, GError **error)
{
    g_autoptr(Flame) flame = flame_new(analysis, error);
    if (!flame)
        return false;

    g_autoptr(GString) line = g_string_new(NULL);
    g_autoptr(GArray) lengths = g_array_new(FALSE, TRUE, sizeof(gsize)); // of the line, by depth
    const FlameNode *tenant = NULL;
    unsigned depth = 0;
    for (const FlameNode *node = flame_root(flame); (node = flame_next(node, &depth));) {
        bool goes_by_key = depth == 1 && has_namesake(node, tenant);
        if (depth == 1)
            tenant = node;
        g_array_set_size(lengths, depth);
        g_string_truncate(line, g_array_index(lengths, gsize, depth - 1));
        append_step(line, node, goes_by_key ? node->tenant_key : node->name);
        g_array_append_val(lengths, line->len);
        if (node->self)
            fprintf(out, "%s %" PRId64 "\n", line->str, node->self);
    }
    return true;
}
