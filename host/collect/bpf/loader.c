#include "host/collect/bpf/loader.h"

#include "host/collect/bpf/kernel_types.h"
#include "host/collect/counters/event.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <event-parse.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

// libbpf wants this file's path when it opens an object, but reads it only when it loads one.
static int types_fd = -1;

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

const struct bpf_object_open_opts *loader_options(void)
{
    static char path[32];
    static const struct bpf_object_open_opts options = { .sz = sizeof(options),
                                                         .btf_custom_path = path };
    if (types_fd < 0)
        types_fd = memfd_create("kernel types", MFD_CLOEXEC);
    g_snprintf(path, sizeof(path), "/proc/self/fd/%d", types_fd);
    return &options;
}

static bool write_types(const struct bpf_object *object)
{
    struct btf *types = kernel_types_for(bpf_object__btf(object));
    __u32 size;
    const void *bytes = types ? btf__raw_data(types, &size) : NULL;
    bool is_written = bytes && pwrite(types_fd, bytes, size, 0) == size;
    btf__free(types);
    return is_written;
}

bool loader_load(struct bpf_object_skeleton *skeleton)
{
    bool is_loaded = write_types(*skeleton->obj) && bpf_object__load_skeleton(skeleton) == 0;
    return ftruncate(types_fd, 0) == 0 && is_loaded; // no other object may find these types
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
    int fd = event_open(&attributes, sched_getcpu());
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

bool loader_attach_raw(GSList **links, const struct bpf_program *program, const char *tracepoint)
{
    struct bpf_link *link = bpf_program__attach_raw_tracepoint(program, tracepoint);
    if (link)
        *links = g_slist_prepend(*links, link);
    return link;
}

void loader_detach(GSList **links)
{
    for (; *links; *links = g_slist_delete_link(*links, *links))
        bpf_link__destroy((*links)->data);
}
