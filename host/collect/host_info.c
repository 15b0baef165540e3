// What the host is like, so that a recording can be judged far from it.

#include "host/collect/source.h"
#include "mapping/hierarchy.h"
#include "mapping/kernel_file.h"

#include <sys/utsname.h>
#include <unistd.h>

enum {
    INTERRUPTS_KEPT = 8
};

static void put_processor(Writer *writer)
{
    // The first CPU's lines will do, and reading the others' would interrupt each of them.
    char text[1024];
    const char *model = kernel_file_peek(text, sizeof text, "/proc/cpuinfo")
                            ? kernel_text_find(text, "model name")
                            : NULL;
    g_autofree char *line = model ? g_strndup(model, strcspn(model, "\n")) : NULL;
    writer_set_meta(writer, field_text("cpu_model", line));
    writer_set_meta(writer, field_figure("cpu_count", sysconf(_SC_NPROCESSORS_ONLN)));
}

static Figure bytes_in(const char *meminfo, const char *key)
{
    const char *value = meminfo ? kernel_text_find(meminfo, key) : NULL;
    return value ? g_ascii_strtoll(value, NULL, 10) * 1024 : UNKNOWN;
}

static void put_memory(Writer *writer)
{
    g_autofree char *text = kernel_file_read(NULL, "/proc/meminfo");
    writer_set_meta(writer, field_figure("memory_bytes", bytes_in(text, "MemTotal")));
    writer_set_meta(writer, field_figure("memory_available_bytes", bytes_in(text, "MemAvailable")));
    writer_set_meta(writer, field_figure("swap_used_bytes",
                                         bytes_in(text, "SwapTotal") - bytes_in(text, "SwapFree")));
}

typedef struct {
    int64_t count;
    int64_t number;
} Interrupt;

static int busiest_first(const void *a, const void *b)
{
    int64_t left = ((const Interrupt *)a)->count;
    int64_t right = ((const Interrupt *)b)->count;
    return (left < right) - (left > right);
}

// The line "intr" has the sum, then a count for each number. /proc/interrupts would run to
// megabytes on a large host.
static GArray *rank_interrupts(const char *proc_stat)
{
    GArray *interrupts = g_array_new(false, false, sizeof(Interrupt));
    const char *counts = proc_stat ? kernel_text_find(proc_stat, "intr") : NULL;
    char *next = counts ? strpbrk(counts, " \n") : NULL;
    for (int64_t number = 0; next && next[0] == ' ' && g_ascii_isdigit(next[1]); number++) {
        Interrupt interrupt = { g_ascii_strtoll(next, &next, 10), number };
        if (interrupt.count > 0)
            g_array_append_val(interrupts, interrupt);
    }
    g_array_sort(interrupts, busiest_first);
    return interrupts;
}

static void put_interrupts(Writer *writer)
{
    g_autofree char *text = kernel_file_read(NULL, "/proc/stat");
    g_autoptr(GArray) interrupts = rank_interrupts(text);
    g_autoptr(GString) summary = g_string_new(NULL);
    for (unsigned i = 0; i < MIN(interrupts->len, INTERRUPTS_KEPT); i++) {
        const Interrupt *interrupt = &g_array_index(interrupts, Interrupt, i);
        char devices[128] = "";
        kernel_file_peek(devices, sizeof devices, "/sys/kernel/irq/%d/actions",
                         (int)interrupt->number);
        g_string_append_printf(summary, "%s%s", i ? "; " : "",
                               *g_strchomp(devices) ? devices : "[unknown]");
        char cpus[128];
        if (kernel_file_peek(cpus, sizeof cpus, "/proc/irq/%d/effective_affinity_list",
                             (int)interrupt->number))
            g_string_append_printf(summary, " on CPU %s", g_strchomp(cpus));
    }
    writer_set_meta(writer, field_text("busiest_interrupts", summary->len ? summary->str : NULL));
}

static void *host_info_open(Collection *collection, GError **error G_GNUC_UNUSED)
{
    Writer *writer = collection->writer;
    struct utsname system;
    uname(&system);
    writer_set_meta(writer, field_text("hostname", system.nodename));
    writer_set_meta(writer, field_text("kernel", system.release));
    writer_set_meta(writer, field_text("architecture", system.machine));
    writer_set_meta(writer, field_figure("cgroup_version", hierarchy_get()->id ? 1 : 2));
    writer_set_meta(writer, field_text("cgroup_mount", hierarchy_get()->mount));
    writer_set_meta(writer, field_figure("has_systemd", access("/run/systemd/system", F_OK) == 0));
    put_processor(writer);
    put_memory(writer);
    put_interrupts(writer);
    return NULL;
}

const Source host_info_source = {
    .name = "host-info",
    .is_required = true,
    .open = host_info_open,
};
