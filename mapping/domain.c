#include "mapping/domain.h"

#include "mapping/error.h"

#include <stdbool.h>

typedef struct {
    Domain *domain;
    char *nova_prefix; // the XML prefix of OpenStack's metadata
    char *channel_path;
    char *channel_name;
} Parser;

// The open elements, as in "/domain/devices/channel".
static char *current_path(GMarkupParseContext *context)
{
    GString *path = g_string_new(NULL);
    for (const GSList *item = g_markup_parse_context_get_element_stack(context); item;
         item = item->next)
        g_string_prepend_c(g_string_prepend(path, item->data), '/');
    return g_string_free(path, false);
}

static const char *attribute(const char **names, const char **values, const char *name)
{
    for (; *names; names++, values++) {
        if (g_str_equal(*names, name))
            return *values;
    }
    return NULL;
}

static void replace(char **field, const char *value)
{
    g_free(*field);
    *field = value && *value ? g_strdup(value) : NULL;
}

static void note_nova_prefix(Parser *parser, const char **names, const char **values)
{
    for (; *names; names++, values++) {
        if (g_str_has_prefix(*names, "xmlns:") &&
            g_str_has_prefix(*values, "http://openstack.org/xmlns/libvirt/nova/"))
            replace(&parser->nova_prefix, *names + strlen("xmlns:"));
    }
}

static void on_start(GMarkupParseContext *context, const char *element G_GNUC_UNUSED,
                     const char **names, const char **values, void *data,
                     GError **error G_GNUC_UNUSED)
{
    Parser *parser = data;
    g_autofree char *path = current_path(context);
    note_nova_prefix(parser, names, values);
    if (g_str_equal(path, "/domain/devices/channel/source")) {
        replace(&parser->channel_path, attribute(names, values, "path"));
    } else if (g_str_equal(path, "/domain/devices/channel/target")) {
        replace(&parser->channel_name, attribute(names, values, "name"));
    } else if (g_str_equal(path, "/domain/devices/vsock/cid")) {
        const char *address = attribute(names, values, "address");
        parser->domain->vsock_cid = address ? (uint32_t)g_ascii_strtoull(address, NULL, 10) : 0;
    }
}

static void on_end(GMarkupParseContext *context G_GNUC_UNUSED, const char *element, void *data,
                   GError **error G_GNUC_UNUSED)
{
    Parser *parser = data;
    if (!g_str_equal(element, "channel"))
        return;
    if (parser->channel_name && parser->channel_path)
        g_hash_table_insert(parser->domain->channels, g_strdup(parser->channel_name),
                            g_strdup(parser->channel_path));
    replace(&parser->channel_name, NULL);
    replace(&parser->channel_path, NULL);
}

static bool is_nova_name(const Parser *parser, const char *path)
{
    if (!parser->nova_prefix)
        return false;
    g_autofree char *expected = g_strdup_printf("/domain/metadata/%s:instance/%s:name",
                                                parser->nova_prefix, parser->nova_prefix);
    return g_str_equal(path, expected);
}

static void on_text(GMarkupParseContext *context, const char *start, gsize length, void *data,
                    GError **error G_GNUC_UNUSED)
{
    Parser *parser = data;
    g_autofree char *text = g_strndup(start, length);
    if (text[strspn(text, " \n")] == '\0')
        return;
    g_autofree char *path = current_path(context);
    if (g_str_equal(path, "/domain/name"))
        replace(&parser->domain->name, text);
    else if (g_str_equal(path, "/domain/uuid"))
        replace(&parser->domain->uuid, text);
    else if (is_nova_name(parser, path))
        replace(&parser->domain->display_name, text);
}

Domain *domain_parse(const char *xml, GError **error)
{
    static const GMarkupParser handlers = { on_start, on_end, on_text };

    g_autoptr(Domain) domain = g_new0(Domain, 1);
    domain->addresses = g_new0(char *, 1);
    domain->channels = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);

    Parser parser = { .domain = domain };
    g_autoptr(GMarkupParseContext) context =
        g_markup_parse_context_new(&handlers, 0, &parser, NULL);
    bool is_parsed = g_markup_parse_context_parse(context, xml, -1, error) &&
                     g_markup_parse_context_end_parse(context, error);
    g_free(parser.nova_prefix);
    g_free(parser.channel_path);
    g_free(parser.channel_name);
    if (!is_parsed)
        return NULL;
    if (!domain->name || !domain->uuid) {
        g_set_error(error, MAPPING_ERROR, 0, "a domain's XML lacks its name or UUID");
        return NULL;
    }
    return g_steal_pointer(&domain);
}

void domain_free(Domain *domain)
{
    if (!domain)
        return;
    g_free(domain->name);
    g_free(domain->uuid);
    g_free(domain->display_name);
    g_strfreev(domain->addresses);
    g_hash_table_unref(domain->channels);
    g_free(domain);
}
