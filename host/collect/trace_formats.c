#include "host/collect/trace_formats.h"

#include "mapping/kernel_file.h"

#include <linux/magic.h>
#include <sys/vfs.h>
#include <tracefs.h>

static struct tracefs_instance *open_tracefs(void)
{
    static const char *const places[] = { "/sys/kernel/tracing", "/sys/kernel/debug/tracing" };
    struct statfs status;
    if (statfs(places[0], &status) == 0 && status.f_type == TRACEFS_MAGIC)
        return tracefs_instance_alloc(places[0], NULL);
    int mount_fd = kernel_mount_detached("tracefs", NULL);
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
