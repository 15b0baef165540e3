#include "host/analysis/findings/disk_remedy.h"

#include "host/analysis/findings/remedy.h"

#include <math.h>

// Smaller requests are capped by their number, and larger ones by their bytes.
#define LARGE_REQUEST_BYTES 65536
// A direction with less of a tenant's requests is left alone.
#define MINOR_SHARE 0.1

extern const char finding_disk_rival_sql[];

static const char *const iotune_names[] = {
    "total_iops_sec",
    "total_bytes_sec",
    "read_iops_sec",
    "read_bytes_sec",
    "write_iops_sec",
    "write_bytes_sec",
    NULL,
};

typedef struct {
    const char *v2_key;
    const char *v1_file;
    const char *property; // systemd's
} CgroupLimit;

// By direction, and then by whether it is of bytes.
static const CgroupLimit cgroup_limits[2][2] = {
    { { "riops", "blkio.throttle.read_iops_device", "IOReadIOPSMax" },
      { "rbps", "blkio.throttle.read_bps_device", "IOReadBandwidthMax" } },
    { { "wiops", "blkio.throttle.write_iops_device", "IOWriteIOPSMax" },
      { "wbps", "blkio.throttle.write_bps_device", "IOWriteBandwidthMax" } },
};

typedef struct {
    bool is_of_bytes;
    double per_second;
} Cap;

static Cap choose_cap(double requests, double bytes, double share)
{
    bool is_of_bytes = bytes >= LARGE_REQUEST_BYTES * requests;
    double exact = share * (is_of_bytes ? bytes : requests);
    double step = pow(10, fmax(0, floor(log10(exact)) - 1));          // two digits are enough
    return (Cap){ is_of_bytes, fmax(2, floor(exact / step) * step) }; // io.max refuses 1
}

static char *key_of(const char *setting)
{
    return g_strndup(setting, strcspn(setting, "="));
}

static bool is_device_name(const char *device)
{
    return device && g_ascii_isalpha(*device) &&
           !device[strspn(device, G_CSET_a_2_z G_CSET_DIGITS "-_")];
}

// 0 lifts the limit, which libvirt refuses while it has a burst.
static char *spell_iotune(const Table *tenants, size_t row, const char *disk, const char *name,
                          double per_second)
{
    if (!tenant_row_has(tenants, row, "runtime", "libvirt-qemu") || !is_device_name(disk) ||
        !g_strv_contains(iotune_names, name))
        return NULL;
    g_autofree char *domain = remedy_handle(tenants, row);
    g_autofree char *option = g_strdelimit(g_strdup(name), "_", '-');
    g_autofree char *burst = per_second ? g_strdup("") : g_strdup_printf(" --%s-max 0", option);
    return domain ? g_strdup_printf("virsh blkdeviotune %s %s --%s %.0f%s --live", domain, disk,
                                    option, per_second, burst)
                  : NULL;
}

char *disk_remedy_lift_iotune(const Finding *finding, const char *disk, const char *setting)
{
    g_autofree char *name = key_of(setting);
    return spell_iotune(finding->cases, finding->row, disk, name, 0);
}

// One row: the I/O controller's `mount` and `version`, each null if it was not recorded.
static Table *select_controller(Finding *finding)
{
    return finding_select(finding,
                          "SELECT (SELECT value FROM meta WHERE key = 'io_cgroup_mount') AS mount,"
                          " (SELECT value FROM meta WHERE key = 'io_cgroup_version') AS version");
}

// A device's number may differ after a reboot, so the command looks it up. 0 lifts the limit.
static char *spell_write(const Table *controller, const char *cgroup, const char *device,
                         const CgroupLimit *limit, double per_second)
{
    const char *mount = table_text(controller, 0, "mount");
    bool is_v1 = table_figure(controller, 0, "version") == 1;
    g_autofree char *path =
        mount ? g_strconcat(mount, cgroup, "/", is_v1 ? limit->v1_file : "io.max", NULL) : NULL;
    g_autofree char *file = remedy_quote(path);
    g_autofree char *value =
        is_v1 || per_second > 0 ? g_strdup_printf("%.0f", per_second) : g_strdup("max");
    return file ? g_strdup_printf("echo $(cat /sys/block/%s/dev) %s%s%s > %s", device,
                                  is_v1 ? "" : limit->v2_key, is_v1 ? "" : "=", value, file)
                : NULL;
}

char *disk_remedy_lift_cgroup(Finding *finding, const char *cgroup, const char *device,
                              const char *setting)
{
    if (!cgroup || !is_device_name(device) ||
        !remedy_may_change_cgroup(finding->cases, finding->row, cgroup))
        return NULL;
    g_autoptr(Table) controller = select_controller(finding);
    g_autofree char *key = key_of(setting);
    const CgroupLimit *limit = &cgroup_limits[*key == 'w'][g_str_has_suffix(key, "bps")];
    return controller && g_str_equal(key, limit->v2_key)
               ? spell_write(controller, cgroup, device, limit, 0)
               : NULL;
}

// On cgroup v2 a unit may lack the I/O controller until systemd is asked for a limit. On v1 systemd
// has no limits on requests, and gives a service no cgroup of that controller.
static char *cap_cgroup(const Table *rival, const Table *controller, const char *device,
                        double share)
{
    const char *cgroup = table_text(rival, 0, "cgroup");
    if (!cgroup || !is_device_name(device) || !remedy_may_change_cgroup(rival, 0, cgroup))
        return NULL;
    g_autofree char *unit = remedy_unit(rival, 0, cgroup);
    bool is_v1 = table_figure(controller, 0, "version") == 1;
    if (unit && is_v1 && tenant_row_has(rival, 0, "kind", "service"))
        return NULL;
    bool asks_systemd = unit && !is_v1;

    const double requests[] = { table_real(rival, 0, "reads"), table_real(rival, 0, "writes") };
    const double bytes[] = { table_real(rival, 0, "read_bytes"),
                             table_real(rival, 0, "write_bytes") };
    g_autoptr(GString) line = g_string_new(NULL);
    for (int direction = 0; direction < 2; direction++) {
        if (!(requests[direction] > MINOR_SHARE * (requests[0] + requests[1]) ||
              bytes[direction] > MINOR_SHARE * (bytes[0] + bytes[1])))
            continue;
        Cap cap = choose_cap(requests[direction], bytes[direction], share);
        const CgroupLimit *limit = &cgroup_limits[direction][cap.is_of_bytes];
        g_autofree char *part =
            asks_systemd
                ? g_strdup_printf("'%s=/dev/%s %.0f'", limit->property, device, cap.per_second)
                : spell_write(controller, cgroup, device, limit, cap.per_second);
        if (!part)
            return NULL;
        g_string_append_printf(line, "%s%s", !line->len ? "" : asks_systemd ? " " : "; ", part);
    }
    if (!line->len)
        return NULL;
    return asks_systemd ? g_strconcat(SET_PROPERTY, unit, " ", line->str, NULL)
                        : g_strdup(line->str);
}

// A VM is capped in QEMU. Below a file system of the host's, its held writes could hold up the
// journal, and so its neighbours.
char *disk_remedy_cap_rival(Finding *finding, double share)
{
    g_autoptr(Table) rival = finding_select(finding, finding_disk_rival_sql);
    g_autoptr(Table) controller = select_controller(finding);
    if (!rival || !controller || table_length(rival) != 1 ||
        tenant_row_has(rival, 0, "kind", "host"))
        return NULL;
    if (!tenant_row_has(rival, 0, "kind", "vm"))
        return cap_cgroup(rival, controller, finding_text(finding, "device"), share);
    Cap cap = choose_cap(table_real(rival, 0, "disk_requests"), table_real(rival, 0, "disk_bytes"),
                         share);
    return spell_iotune(rival, 0, table_text(rival, 0, "disk"),
                        cap.is_of_bytes ? "total_bytes_sec" : "total_iops_sec", cap.per_second);
}
