#include "host/collect/disks/io_limits.h"

#include "mapping/kernel_file.h"

static const struct {
    const char *v2_key;
    const char *v1_file;
} kinds[LIMIT_COUNT] = {
    [LIMIT_READ_BYTES] = { "rbps", "blkio.throttle.read_bps_device" },
    [LIMIT_WRITE_BYTES] = { "wbps", "blkio.throttle.write_bps_device" },
    [LIMIT_READS] = { "riops", "blkio.throttle.read_iops_device" },
    [LIMIT_WRITES] = { "wiops", "blkio.throttle.write_iops_device" },
};

// What the device's line in one of the cgroup's files says, or an empty string.
static char *read_line(const Hierarchy *hierarchy, const char *cgroup, const char *file,
                       const char *device)
{
    g_autofree char *text = kernel_file_read(NULL, "%s%s/%s", hierarchy->mount, cgroup, file);
    const char *line = text ? kernel_text_find(text, device) : NULL;
    return line ? g_strndup(line, strcspn(line, "\n")) : g_strdup("");
}

static void tighten(IoLimit *limit, const char *cgroup, const char *text)
{
    int64_t per_second = g_ascii_strtoll(text, NULL, 10);
    if (per_second > 0 && (!limit->per_second || per_second < limit->per_second)) {
        g_free(limit->cgroup);
        *limit = (IoLimit){ per_second, g_strdup(cgroup) };
    }
}

static void tighten_by_v2(IoLimits *limits, const Hierarchy *hierarchy, const char *cgroup,
                          const char *device)
{
    g_autofree char *line = read_line(hierarchy, cgroup, "io.max", device);
    for (IoLimitKind kind = 0; kind < LIMIT_COUNT; kind++) {
        g_autofree char *key = g_strconcat(kinds[kind].v2_key, "=", NULL);
        const char *item = strstr(line, key);
        if (item)
            tighten(&limits->by_kind[kind], cgroup, item + strlen(key));
    }
}

void io_limits_read(IoLimits *limits, const Hierarchy *hierarchy, const char *cgroup,
                    const char *device)
{
    io_limits_clear(limits);
    if (!hierarchy->mount)
        return;
    if (hierarchy->id == 0) {
        g_autofree char *level = g_strdup(cgroup);
        for (char *slash; (slash = strrchr(level, '/')); *slash = '\0')
            tighten_by_v2(limits, hierarchy, level, device);
        return;
    }
    // On v1 a limit does not reach the cgroups below.
    for (IoLimitKind kind = 0; kind < LIMIT_COUNT; kind++) {
        g_autofree char *line = read_line(hierarchy, cgroup, kinds[kind].v1_file, device);
        tighten(&limits->by_kind[kind], cgroup, line);
    }
}

void io_limits_clear(IoLimits *limits)
{
    for (IoLimitKind kind = 0; kind < LIMIT_COUNT; kind++)
        g_free(limits->by_kind[kind].cgroup);
    *limits = (IoLimits){ 0 };
}

const char *io_limit_name(IoLimitKind kind)
{
    return kinds[kind].v2_key;
}
