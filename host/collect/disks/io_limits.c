#include "host/collect/disks/io_limits.h"

#include "mapping/kernel_file.h"

// The kernel lets I/O through in slices of up to 100 ms, so a second may hold a tenth less.
#define REACHED_FRACTION 0.8

static const struct {
    const char *v2_key;
    const char *v1_file;
} kinds[LIMIT_COUNT] = {
    [LIMIT_READ_BYTES] = { "rbps=", "blkio.throttle.read_bps_device" },
    [LIMIT_WRITE_BYTES] = { "wbps=", "blkio.throttle.write_bps_device" },
    [LIMIT_READS] = { "riops=", "blkio.throttle.read_iops_device" },
    [LIMIT_WRITES] = { "wiops=", "blkio.throttle.write_iops_device" },
};

// What the device's line in one of the cgroup's files says, or an empty string.
static char *read_line(const Hierarchy *hierarchy, const char *cgroup, const char *file,
                       const char *device)
{
    g_autofree char *text = kernel_file_read(NULL, "%s%s/%s", hierarchy->mount, cgroup, file);
    const char *line = text ? kernel_text_find(text, device) : NULL;
    return line ? g_strndup(line, strcspn(line, "\n")) : g_strdup("");
}

static void tighten(IoLimits *limits, IoLimitKind kind, const char *text)
{
    int64_t limit = g_ascii_strtoll(text, NULL, 10);
    if (limit > 0 && (!limits->per_second[kind] || limit < limits->per_second[kind]))
        limits->per_second[kind] = limit;
}

static void tighten_by_v2(IoLimits *limits, const Hierarchy *hierarchy, const char *cgroup,
                          const char *device)
{
    g_autofree char *line = read_line(hierarchy, cgroup, "io.max", device);
    for (IoLimitKind kind = 0; kind < LIMIT_COUNT; kind++) {
        const char *item = strstr(line, kinds[kind].v2_key);
        if (item)
            tighten(limits, kind, item + strlen(kinds[kind].v2_key));
    }
}

IoLimits io_limits_read(const Hierarchy *hierarchy, const char *cgroup, const char *device)
{
    IoLimits limits = { 0 };
    if (!hierarchy->mount)
        return limits;
    if (hierarchy->id == 0) {
        g_autofree char *level = g_strdup(cgroup);
        for (char *slash; (slash = strrchr(level, '/')); *slash = '\0')
            tighten_by_v2(&limits, hierarchy, level, device);
        return limits;
    }
    // On v1 a limit does not reach the cgroups below.
    for (IoLimitKind kind = 0; kind < LIMIT_COUNT; kind++) {
        g_autofree char *line = read_line(hierarchy, cgroup, kinds[kind].v1_file, device);
        tighten(&limits, kind, line);
    }
    return limits;
}

char *io_limits_find_reached(const IoLimits *limits, const DiskRow *row, int64_t span_ns)
{
    const Figure used[LIMIT_COUNT] = { row->read_bytes, row->write_bytes, row->reads, row->writes };
    for (IoLimitKind kind = 0; kind < LIMIT_COUNT; kind++) {
        double allowed = (double)limits->per_second[kind] * (double)span_ns / NS_PER_S;
        if (allowed > 0 && (double)used[kind] >= REACHED_FRACTION * allowed)
            return g_strdup_printf("%s%" G_GINT64_FORMAT, kinds[kind].v2_key,
                                   limits->per_second[kind]);
    }
    return NULL;
}
