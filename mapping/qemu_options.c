#include "mapping/qemu_options.h"

#include "mapping/kernel_file.h"

#include <json-c/json.h>

enum {
    MAX_CPUS = 4096
};

bool qemu_option_is(const char *argument, const char *name)
{
    return argument[0] == '-' && g_str_equal(argument + (argument[1] == '-' ? 2 : 1), name);
}

char *qemu_option_take_item(const char **list)
{
    GString *item = g_string_new(NULL);
    const char *next = *list;
    for (; *next && (next[0] != ',' || next[1] == ','); next += *next == ',' ? 2 : 1)
        g_string_append_c(item, *next);
    *list = next + (*next == ',');
    return g_string_free(item, false);
}

// An option's values by key. The first item of a list may leave out IMPLIED_KEY. libvirt writes
// some options in JSON.
static GHashTable *parse_keys(const char *value, const char *implied_key)
{
    GHashTable *keys = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    if (*value == '{') {
        json_object *object = json_tokener_parse(value);
        if (object) {
            json_object_object_foreach(object, key, member)
                g_hash_table_insert(keys, g_strdup(key), g_strdup(json_object_get_string(member)));
        }
        json_object_put(object);
        return keys;
    }
    for (const char *rest = value; *rest; implied_key = "") {
        g_autofree char *item = qemu_option_take_item(&rest);
        const char *equals = strchr(item, '=');
        g_hash_table_insert(keys, equals ? g_strndup(item, equals - item) : g_strdup(implied_key),
                            g_strdup(equals ? equals + 1 : item));
    }
    return keys;
}

static const char *value_of(GHashTable *keys, const char *key)
{
    return g_hash_table_lookup(keys, key) ?: "";
}

static bool has_value(GHashTable *keys, const char *key, const char *value)
{
    return g_str_equal(value_of(keys, key), value);
}

static void note_model(const char *driver, VmHardware *hardware)
{
    static const struct {
        const char *prefix;
        const char *model;
        bool is_nic;
    } devices[] = {
        { "ide-hd", "ide" },
        { "lsi53c", "scsi" },
        { "megasas", "scsi" },
        { "mptsas", "scsi" },
        { "usb-storage", "usb" },
        { "nvme", "nvme" },
        { "e1000e", "e1000e", true },
        { "e1000", "e1000", true },
        { "rtl8139", "rtl8139", true },
        { "igb", "igb", true },
        { "ne2k", "ne2k_pci", true },
        { "pcnet", "pcnet", true },
        { "i8255", "i8255x", true },
        { "vmxnet3", "vmxnet3", true },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(devices); i++) {
        if (g_str_has_prefix(driver, devices[i].prefix)) {
            g_strlcpy(devices[i].is_nic ? hardware->emulated_nic : hardware->emulated_disk,
                      devices[i].model, MAX_MODEL_BYTES);
            return;
        }
    }
}

static void apply_device(GHashTable *keys, VmmArguments *arguments)
{
    const char *driver = value_of(keys, "driver");
    note_model(driver, &arguments->hardware);
    if (g_str_has_prefix(driver, "virtio-balloon"))
        arguments->hardware.balloon = has_value(keys, "free-page-reporting", "on") ||
                                              has_value(keys, "free-page-reporting", "true")
                                          ? BALLOON_REPORTING
                                          : BALLOON_PLAIN;
}

static void apply_drive(GHashTable *keys, VmmArguments *arguments)
{
    if ((has_value(keys, "if", "ide") || has_value(keys, "if", "")) &&
        !has_value(keys, "media", "cdrom"))
        note_model("ide-hd", &arguments->hardware);
}

static void apply_nic(GHashTable *keys, VmmArguments *arguments)
{
    note_model(value_of(keys, "model"), &arguments->hardware);
}

static void apply_object(GHashTable *keys, VmmArguments *arguments)
{
    arguments->hardware.io_threads += has_value(keys, "qom-type", "iothread");
}

// A size without a unit is in MiB.
static void apply_memory(GHashTable *keys, VmmArguments *arguments)
{
    static const char units[] = "BKMGT";
    char *end;
    double size = g_ascii_strtod(value_of(keys, "size"), &end);
    const char *unit = strchr(units, *end ? g_ascii_toupper(*end) : 'M');
    size *= unit ? (double)(INT64_C(1) << 10 * (unit - units)) : 0;
    arguments->hardware.memory_bytes = size > 0 && size < 0x1p62 ? (int64_t)size : 0;
}

static void apply_smp(GHashTable *keys, VmmArguments *arguments)
{
    static const char *const levels[] = { "sockets", "dies", "clusters", "cores", "threads" };
    int64_t product = 1;
    for (size_t i = 0; i < G_N_ELEMENTS(levels); i++)
        product *= CLAMP(kernel_name_number(value_of(keys, levels[i]), "", ""), 1, MAX_CPUS);
    int count = kernel_name_number(value_of(keys, "cpus"), "", "");
    arguments->cpu_count = (int)MIN(count > 0 ? count : product, MAX_CPUS);
}

static void apply_accelerator(GHashTable *keys, VmmArguments *arguments)
{
    arguments->has_one_thread |= has_value(keys, "thread", "single");
    if (has_value(keys, "kernel-irqchip", "off") || has_value(keys, "kernel_irqchip", "off"))
        arguments->halts_in_kvm = false;
}

static void apply_incoming(G_GNUC_UNUSED GHashTable *keys, VmmArguments *arguments)
{
    arguments->is_incoming = true;
}

void qemu_option_apply(const char *option, const char *value, VmmArguments *arguments)
{
    static const struct {
        const char *name;
        const char *implied_key;
        void (*apply)(GHashTable *keys, VmmArguments *arguments);
    } options[] = {
        { "device", "driver", apply_device },
        { "drive", "", apply_drive },
        { "hda", "", apply_drive },
        { "hdb", "", apply_drive },
        { "nic", "", apply_nic },
        { "net", "", apply_nic },
        { "object", "qom-type", apply_object },
        { "m", "size", apply_memory },
        { "smp", "cpus", apply_smp },
        { "accel", "", apply_accelerator },
        { "machine", "", apply_accelerator },
        { "M", "", apply_accelerator },
        { "incoming", "", apply_incoming },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(options); i++) {
        if (qemu_option_is(option, options[i].name)) {
            g_autoptr(GHashTable) keys = parse_keys(value, options[i].implied_key);
            options[i].apply(keys, arguments);
        }
    }
}
