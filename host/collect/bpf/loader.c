#include "host/collect/bpf/loader.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <linux/magic.h>
#include <linux/perf_event.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <tracefs.h>
#include <unistd.h>

#define BTF_FOLDER "/sys/kernel/btf/"
#define BTF_PATH BTF_FOLDER "vmlinux"

static struct btf *kernel_types;

static int log_libbpf(enum libbpf_print_level level, const char *format, va_list arguments)
{
    if (level != LIBBPF_DEBUG)
        g_logv("libbpf", G_LOG_LEVEL_DEBUG, format, arguments);
    return 0;
}

bool loader_prepare(const CollectSettings *settings, GError **error)
{
    libbpf_set_print(log_libbpf);
    if (!collect_settings_allow(settings, "bpf")) {
        g_set_error(error, COLLECT_ERROR, 0, "BPF is turned off" HINT "leave out --without bpf");
        return false;
    }
    if (access(BTF_PATH, R_OK) != 0) {
        g_set_error(error, COLLECT_ERROR, 0,
                    BTF_PATH ": %s" HINT "use a kernel built with CONFIG_DEBUG_INFO_BTF",
                    g_strerror(errno));
        return false;
    }
    if (kernel_ring_lock_sleeps()) {
        g_set_error(error, COLLECT_ERROR, 0,
                    "BPF is not used, since its rings can hang this PREEMPT_RT kernel" HINT
                    "boot a kernel with the fix for CVE-2024-50138");
        return false;
    }
    return true;
}

void *loader_fail(const char *what, GError **error)
{
    int cause = errno;
    const char *hint = "this needs Linux 5.15 or later; G_MESSAGES_DEBUG=libbpf shows the details";
    if (cause == EPERM)
        hint = geteuid() ? "run virtprof as root" : "check for lockdown, or a lack of CAP_BPF";
    else if (cause == EMFILE)
        hint = "raise the limit on open files (ulimit -n)";
    else if (cause == ENOMEM)
        hint = "free some memory, or raise this cgroup's limit";
    g_set_error(error, COLLECT_ERROR, 0, "%s: %s" HINT "%s", what, g_strerror(cause), hint);
    return NULL;
}

static const struct btf_type *find_type(const char *name, unsigned kind)
{
    if (!kernel_types)
        kernel_types = btf__parse_raw(BTF_PATH);
    int id = kernel_types ? btf__find_by_name_kind(kernel_types, name, kind) : -1;
    return id > 0 ? btf__type_by_id(kernel_types, id) : NULL;
}

static const struct btf_member *find_member(const struct btf_type *type, const char *field)
{
    const struct btf_member *members = btf_members(type), *found = NULL;
    for (int i = 0; !found && i < btf_vlen(type); i++) {
        const char *name = btf__name_by_offset(kernel_types, members[i].name_off);
        const struct btf_type *inner = btf__type_by_id(kernel_types, members[i].type);
        if (g_str_equal(name, field))
            found = &members[i];
        else if (!*name && btf_is_composite(inner))
            found = find_member(inner, field);
    }
    return found;
}

bool kernel_has_field(const char *struct_name, const char *field)
{
    const struct btf_type *type = find_type(struct_name, BTF_KIND_STRUCT);
    return type && find_member(type, field);
}

// On PREEMPT_RT a spinlock_t is a struct around an rt_mutex, or later an rt_mutex_base.
static bool holds_rt_mutex(const struct btf_type *type)
{
    if (!type || !btf_is_composite(type))
        return false;
    if (g_str_has_prefix(btf__name_by_offset(kernel_types, type->name_off), "rt_mutex"))
        return true;
    for (int i = 0; i < btf_vlen(type); i++) {
        int id = btf__resolve_type(kernel_types, btf_members(type)[i].type);
        if (id > 0 && holds_rt_mutex(btf__type_by_id(kernel_types, id)))
            return true;
    }
    return false;
}

// The ring's other members are no guide: its wait queue has a sleeping lock on any PREEMPT_RT.
bool kernel_ring_lock_sleeps(void)
{
    const struct btf_type *ring = find_type("bpf_ringbuf", BTF_KIND_STRUCT);
    const struct btf_member *lock = ring ? find_member(ring, "spinlock") : NULL;
    int id = lock ? btf__resolve_type(kernel_types, lock->type) : -1;
    return id > 0 && holds_rt_mutex(btf__type_by_id(kernel_types, id));
}

bool kernel_has_function(const char *name)
{
    return find_type(name, BTF_KIND_FUNC);
}

bool kernel_has_tracepoint(const char *name)
{
    g_autofree char *type_name = g_strconcat("btf_trace_", name, NULL);
    return find_type(type_name, BTF_KIND_TYPEDEF);
}

bool kernel_has_module_types(const char *module)
{
    g_autofree char *path = g_strconcat(BTF_FOLDER, module, NULL);
    return g_file_test(path, G_FILE_TEST_IS_REGULAR);
}

char **kernel_enum_names(const char *name)
{
    const struct btf_type *type = find_type(name, BTF_KIND_ENUM);
    int count = type ? btf_vlen(type) : 0;
    const char **names = g_new0(const char *, count + 1);
    for (int i = 0; i < count; i++) {
        const struct btf_enum *item = &btf_enum(type)[i];
        if (item->val >= 0 && item->val < count)
            names[item->val] = btf__name_by_offset(kernel_types, item->name_off);
    }
    char **copy = g_strdupv((char **)names);
    g_free(names);
    return copy;
}

void kernel_forget_types(void)
{
    g_clear_pointer(&kernel_types, btf__free);
}

// A mount that is attached nowhere, and goes with its descriptor.
static int mount_private_tracefs(void)
{
    int context = fsopen("tracefs", FSOPEN_CLOEXEC);
    if (context < 0)
        return -1;
    int mount_fd = -1;
    if (fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) == 0)
        mount_fd = fsmount(context, FSMOUNT_CLOEXEC, MOUNT_ATTR_RDONLY);
    close(context);
    return mount_fd;
}

static struct tracefs_instance *open_tracefs(void)
{
    static const char *const places[] = { "/sys/kernel/tracing", "/sys/kernel/debug/tracing" };
    struct statfs status;
    if (statfs(places[0], &status) == 0 && status.f_type == TRACEFS_MAGIC)
        return tracefs_instance_alloc(places[0], NULL);
    int mount_fd = mount_private_tracefs();
    if (mount_fd < 0)
        return tracefs_instance_alloc(places[1], NULL);
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d/.", mount_fd);
    return tracefs_instance_alloc(path, NULL);
}

static struct tracefs_instance *tracefs;
static struct tep_handle *formats;

static void prepare_tracefs(void)
{
    if (formats)
        return;
    tep_set_loglevel(TEP_LOG_NONE);
    tracefs_set_loglevel(TEP_LOG_NONE);
    formats = tep_alloc();
    tep_set_long_size(formats, sizeof(long));
    tracefs = open_tracefs();
}

char **kernel_list_events(void)
{
    prepare_tracefs();
    char *text = tracefs ? tracefs_instance_file_read(tracefs, "available_events", NULL) : NULL;
    char **names = g_strsplit(text ? g_strchomp(text) : "", "\n", -1);
    free(text);
    return names;
}

struct tep_event *kernel_event(const char *system, const char *name)
{
    prepare_tracefs();
    struct tep_event *event = tep_find_event_by_name(formats, system, name);
    if (event || !tracefs)
        return event;
    int size = 0;
    char *text = tracefs_event_file_read(tracefs, system, name, "format", &size);
    if (text)
        tep_parse_event(formats, text, size, system);
    free(text);
    return tep_find_event_by_name(formats, system, name);
}

bool loader_ask(const struct bpf_program *program)
{
    LIBBPF_OPTS(bpf_test_run_opts, options);
    return bpf_program__autoload(program) &&
           bpf_prog_test_run_opts(bpf_program__fd(program), &options) == 0 && options.retval;
}

struct bpf_link *loader_attach_event(const struct bpf_program *program,
                                     const struct tep_event *event)
{
    // The program runs for every task and CPU, even while the event that holds it is off, which
    // spares perf any work. An event of a task would make every switch on the host look for others.
    struct perf_event_attr attributes = {
        .type = PERF_TYPE_TRACEPOINT,
        .size = sizeof(attributes),
        .config = event->id,
    };
    int fd =
        syscall(SYS_perf_event_open, &attributes, -1, sched_getcpu(), -1, PERF_FLAG_FD_CLOEXEC);
    if (fd < 0)
        return NULL;
    struct bpf_link *link = bpf_program__attach_perf_event(program, fd);
    int cause = errno;
    if (link)
        ioctl(fd, PERF_EVENT_IOC_DISABLE, 0);
    else
        close(fd);
    errno = cause;
    return link;
}
