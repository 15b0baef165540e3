#include "mapping/domain.h"

#include "mapping/error.h"
#include "mapping/kernel_file.h"

#define DEVICES "/domain/devices"
#define IOTUNE DEVICES "/disk/iotune/"

typedef struct {
    Domain *domain;
    char *nova_prefix; // the XML prefix of OpenStack's metadata
    char *channel_path;
    char *channel_name;
    DomainDisk disk;
    bool is_left_out;       // that disk is a CD-ROM or a floppy, or QEMU does not serve it
    bool has_emulated_scsi; // controller
    int64_t current_bytes;
} Parser;

static void disk_clear(void *data)
{
    DomainDisk *disk = data;
    g_free(disk->target);
    g_free(disk->bus);
    g_free(disk->source);
    g_free(disk->protocol);
    g_free(disk->iotune_group);
    *disk = (DomainDisk){ 0 };
}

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

static bool is_virtio(const char *model)
{
    return g_str_has_prefix(model, "virtio");
}

// PATH is below /domain/devices/disk.
static void start_in_disk(Parser *parser, const char *path, const char **names, const char **values)
{
    DomainDisk *disk = &parser->disk;
    if (!*path) {
        const char *device = attribute(names, values, "device") ?: "disk";
        parser->is_left_out = g_str_equal(device, "cdrom") || g_str_equal(device, "floppy");
        if (g_strcmp0(attribute(names, values, "type"), "vhostuser") == 0) {
            parser->is_left_out = true;
            parser->domain->vhost_storage = "vhost-user-blk";
        }
    } else if (g_str_equal(path, "/source")) {
        replace(&disk->source, attribute(names, values, "file")
                                   ?: attribute(names, values, "dev")
                                          ?: attribute(names, values, "name"));
        replace(&disk->protocol, attribute(names, values, "protocol"));
    } else if (g_str_equal(path, "/target")) {
        replace(&disk->target, attribute(names, values, "dev"));
        replace(&disk->bus, attribute(names, values, "bus"));
    }
}

// PATH is below /domain/devices.
static void start_in_devices(Parser *parser, const char *path, const char **names,
                             const char **values)
{
    VmHardware *hardware = &parser->domain->hardware;
    const char *type = attribute(names, values, "type") ?: "";
    const char *model = attribute(names, values, "model") ?: "";
    if (g_str_has_prefix(path, "/disk")) {
        start_in_disk(parser, path + strlen("/disk"), names, values);
    } else if (g_str_equal(path, "/controller") && g_str_equal(type, "scsi")) {
        parser->has_emulated_scsi |= !is_virtio(model);
    } else if (g_str_equal(path, "/hostdev") && g_str_equal(type, "scsi_host")) {
        parser->domain->vhost_storage = "vhost-scsi";
    } else if (g_str_equal(path, "/interface/model") && !is_virtio(type)) {
        g_strlcpy(hardware->emulated_nic, type, sizeof hardware->emulated_nic);
    } else if (g_str_equal(path, "/memballoon") && is_virtio(model)) {
        bool is_reporting = g_strcmp0(attribute(names, values, "freePageReporting"), "on") == 0;
        hardware->balloon = is_reporting ? BALLOON_REPORTING : BALLOON_PLAIN;
    } else if (g_str_equal(path, "/channel/source")) {
        replace(&parser->channel_path, attribute(names, values, "path"));
    } else if (g_str_equal(path, "/channel/target")) {
        replace(&parser->channel_name, attribute(names, values, "name"));
    } else if (g_str_equal(path, "/vsock/cid")) {
        const char *address = attribute(names, values, "address");
        parser->domain->vsock_cid = address ? (uint32_t)g_ascii_strtoull(address, NULL, 10) : 0;
    }
}

static void on_start(GMarkupParseContext *context, const char *element G_GNUC_UNUSED,
                     const char **names, const char **values, void *data,
                     GError **error G_GNUC_UNUSED)
{
    Parser *parser = data;
    g_autofree char *path = current_path(context);
    note_nova_prefix(parser, names, values);
    if (g_str_equal(path, "/domain"))
        parser->domain->hardware.is_emulated =
            g_strcmp0(attribute(names, values, "type"), "qemu") == 0;
    else if (g_str_has_prefix(path, DEVICES "/"))
        start_in_devices(parser, path + strlen(DEVICES), names, values);
}

static void end_channel(Parser *parser)
{
    if (parser->channel_name && parser->channel_path)
        g_hash_table_insert(parser->domain->channels, g_strdup(parser->channel_name),
                            g_strdup(parser->channel_path));
    replace(&parser->channel_name, NULL);
    replace(&parser->channel_path, NULL);
}

static void end_disk(Parser *parser)
{
    if (parser->disk.target && !parser->is_left_out) {
        g_array_append_val(parser->domain->disks, parser->disk);
        parser->disk = (DomainDisk){ 0 };
    }
    disk_clear(&parser->disk);
}

static void on_end(GMarkupParseContext *context G_GNUC_UNUSED, const char *element, void *parser,
                   GError **error G_GNUC_UNUSED)
{
    if (g_str_equal(element, "channel"))
        end_channel(parser);
    else if (g_str_equal(element, "disk"))
        end_disk(parser);
}

static void set_iotune(DomainDisk *disk, const char *name, const char *text)
{
    IoTune *tune = &disk->iotune;
    const struct {
        const char *name;
        uint64_t *value;
    } limits[] = {
        { "total_bytes_sec", &tune->total_bytes_sec }, { "total_iops_sec", &tune->total_iops_sec },
        { "read_bytes_sec", &tune->read_bytes_sec },   { "read_iops_sec", &tune->read_iops_sec },
        { "write_bytes_sec", &tune->write_bytes_sec }, { "write_iops_sec", &tune->write_iops_sec },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(limits); i++)
        if (g_str_equal(name, limits[i].name))
            *limits[i].value = g_ascii_strtoull(text, NULL, 10);
    if (g_str_equal(name, "group_name"))
        replace(&disk->iotune_group, text);
}

// libvirt always writes sizes of memory in KiB.
static int64_t parse_kibibytes(const char *text)
{
    return (int64_t)MIN(g_ascii_strtoull(text, NULL, 10), G_MAXINT64 / 1024) * 1024;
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
    else if (g_str_equal(path, "/domain/memory"))
        parser->domain->hardware.memory_bytes = parse_kibibytes(text);
    else if (g_str_equal(path, "/domain/currentMemory"))
        parser->current_bytes = parse_kibibytes(text);
    else if (g_str_equal(path, "/domain/iothreads"))
        parser->domain->hardware.io_threads = MAX(kernel_name_number(text, "", NULL), 0);
    else if (g_str_has_prefix(path, IOTUNE))
        set_iotune(&parser->disk, path + strlen(IOTUNE), text);
}

// The controllers come after the disks.
static void mark_emulated_disks(const Parser *parser)
{
    Domain *domain = parser->domain;
    for (unsigned i = 0; i < domain->disks->len; i++) {
        DomainDisk *disk = &g_array_index(domain->disks, DomainDisk, i);
        disk->is_emulated = disk->bus && !is_virtio(disk->bus) &&
                            (parser->has_emulated_scsi || !g_str_equal(disk->bus, "scsi"));
        if (disk->is_emulated)
            g_strlcpy(domain->hardware.emulated_disk, disk->bus, MAX_MODEL_BYTES);
    }
}

Domain *domain_parse(const char *xml, GError **error)
{
    static const GMarkupParser handlers = { on_start, on_end, on_text };

    g_autoptr(Domain) domain = g_new0(Domain, 1);
    domain->addresses = g_new0(char *, 1);
    domain->channels = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    domain->disks = g_array_new(false, false, sizeof(DomainDisk));
    g_array_set_clear_func(domain->disks, disk_clear);
    domain->hardware.is_described = true;

    Parser parser = { .domain = domain };
    g_autoptr(GMarkupParseContext) context =
        g_markup_parse_context_new(&handlers, 0, &parser, NULL);
    bool is_parsed = g_markup_parse_context_parse(context, xml, -1, error) &&
                     g_markup_parse_context_end_parse(context, error);
    g_free(parser.nova_prefix);
    g_free(parser.channel_path);
    g_free(parser.channel_name);
    disk_clear(&parser.disk);
    if (!is_parsed)
        return NULL;
    if (!domain->name || !domain->uuid) {
        g_set_error(error, MAPPING_ERROR, 0, "a domain's XML lacks its name or UUID");
        return NULL;
    }
    mark_emulated_disks(&parser);
    domain_set_current_memory(domain, parser.current_bytes);
    return g_steal_pointer(&domain);
}

void domain_set_current_memory(Domain *domain, int64_t bytes)
{
    const VmHardware *hardware = &domain->hardware;
    if (hardware->balloon == BALLOON_NONE)
        domain->balloon_bytes = 0;
    else
        domain->balloon_bytes = bytes > 0 ? MAX(hardware->memory_bytes - bytes, 0) : -1;
}

DomainDisk *domain_find_disk(const Domain *domain, const char *target)
{
    for (unsigned i = 0; i < domain->disks->len; i++) {
        DomainDisk *disk = &g_array_index(domain->disks, DomainDisk, i);
        if (g_str_equal(disk->target, target))
            return disk;
    }
    return NULL;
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
    g_array_unref(domain->disks);
    g_free(domain);
}
