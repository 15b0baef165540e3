#include "mapping/vmm_arguments.h"

#include "mapping/qemu_options.h"

enum {
    MAX_VALUE_BYTES = 255
};

static const char *runtime_of(const char *program)
{
    static const struct {
        const char *prefix;
        const char *runtime;
    } programs[] = {
        { "qemu", "qemu" },     { "kvm", "qemu" },
        { "crosvm", "crosvm" }, { "firecracker", "firecracker" },
        { "lkvm", "kvmtool" },  { "cloud-hypervisor", "cloud-hypervisor" },
    };
    const char *slash = strrchr(program, '/');
    for (size_t i = 0; i < G_N_ELEMENTS(programs); i++) {
        if (g_str_has_prefix(slash ? slash + 1 : program, programs[i].prefix))
            return programs[i].runtime;
    }
    return "kvm";
}

static void set_value(char **field, const char *value)
{
    if (!*value)
        return;
    g_free(*field);
    *field = g_strndup(value, MIN(strlen(value), (size_t)MAX_VALUE_BYTES));
}

static void parse_name(const char *list, char **name)
{
    for (bool is_first = true; *list; is_first = false) {
        bool has_key = list[strcspn(list, "=,")] == '=';
        g_autofree char *item = qemu_option_take_item(&list);
        if (g_str_has_prefix(item, "guest="))
            set_value(name, item + strlen("guest="));
        else if (is_first && !has_key)
            set_value(name, item);
    }
}

VmmArguments vmm_arguments_parse(const char *text, size_t size)
{
    VmmArguments result = { .runtime = runtime_of(text) };
    bool is_qemu = g_str_equal(result.runtime, "qemu");
    result.halts_in_kvm = !g_str_equal(result.runtime, "kvm");
    result.hardware.is_described = is_qemu;
    g_autofree char *short_id = NULL;
    const char *option = text;
    for (const char *value; (value = option + strlen(option) + 1) < text + size; option = value) {
        if (qemu_option_is(option, "name"))
            parse_name(value, &result.name);
        else if (qemu_option_is(option, "uuid"))
            set_value(&result.id, value);
        else if (qemu_option_is(option, "id"))
            set_value(&short_id, value);
        else if (is_qemu)
            qemu_option_apply(option, value, &result);
    }
    if (!short_id)
        return result;

    // Only Proxmox's QEMU has -id.
    if (is_qemu)
        result.runtime = "proxmox";
    if (!result.name && g_str_equal(result.runtime, "firecracker"))
        set_value(&result.name, short_id);
    if (!result.id)
        set_value(&result.id, short_id);
    return result;
}

void vmm_arguments_clear(VmmArguments *arguments)
{
    g_clear_pointer(&arguments->name, g_free);
    g_clear_pointer(&arguments->id, g_free);
}

// Only the value of -device counts: a VM's name may hold any text.
uint32_t vmm_arguments_find_cid(const char *text, size_t size)
{
    const char *option = text;
    for (const char *value; (value = option + strlen(option) + 1) < text + size; option = value) {
        const char *key = strstr(value, "guest-cid");
        if (key && qemu_option_is(option, "device") && strstr(value, "vhost-vsock")) {
            const char *number = key + strlen("guest-cid");
            return (uint32_t)g_ascii_strtoull(number + strspn(number, "=\": "), NULL, 0);
        }
    }
    return 0;
}
