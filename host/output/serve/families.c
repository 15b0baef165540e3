#include "host/output/serve/families.h"

#include <glib.h>

// clang-format off
#define TENANT { "tenant", "tenant" }
#define VICTIM { "victim", "victim" }
#define COLUMN(name) .columns = { { NULL, name } }

static const Family families[] = {
    { "virtprof_cpu_seconds_total", "Time that a tenant's threads ran.",
      "tenants", { TENANT, { "kind", "kind" } }, COLUMN("cpu_ns") },
    { "virtprof_wait_seconds_total", "Time that a tenant's threads waited for a CPU, by cause.",
      "steal", { { "tenant", "victim" }, { "role", "role" }, { "cause", "cause" } },
      COLUMN("wait_ns") },
    { "virtprof_blame_seconds_total", "Time that a victim waited while one of its largest culprits ran.",
      "steal", { VICTIM, { "culprit", "culprit" } }, COLUMN("wait_ns"), .is_selective = true },
    { "virtprof_vcpu_seconds_total", "Time that a VM's vCPUs spent in each state.",
      "vcpus", { TENANT }, "state",
      { { "run", "run_ns" }, { "wait", "wait_ns" }, { "halted", "halted_ns" },
        { "blocked", "blocked_ns" } } },
    { "virtprof_vcpu_run_seconds_total", "The parts of the time that a VM's vCPUs ran.",
      "vcpus", { TENANT }, "part",
      { { "guest", "guest_ns" }, { "exit", "exit_ns" }, { "vmm", "vmm_ns" },
        { "poll", "poll_ns" } } },
    { "virtprof_exits_total", "VM exits.",
      "exits", { TENANT, { "reason", "reason" } }, COLUMN("count") },
    { "virtprof_exit_handling_seconds_total", "Time that the host ran to handle VM exits.",
      "exits", { TENANT, { "reason", "reason" } }, COLUMN("handling_ns") },
    { "virtprof_guest_steal_seconds_total", "Steal, as the guest's helper reports it.",
      "guests", { TENANT }, COLUMN("guest_steal_ns") },
    { "virtprof_disk_requests_total", "Requests to a block device.",
      "disks", { TENANT, { "device", "device" } }, "direction",
      { { "read", "reads" }, { "write", "writes" } } },
    { "virtprof_disk_bytes_total", "Bytes read from and written to a block device.",
      "disks", { TENANT, { "device", "device" } }, "direction",
      { { "read", "read_bytes" }, { "write", "write_bytes" } } },
    { "virtprof_disk_seconds_total", "Time that requests spent in the queue and in the device.",
      "disks", { TENANT, { "device", "device" } }, "stage",
      { { "queue", "queue_ns" }, { "device", "device_ns" } } },
    { "virtprof_network_bytes_total", "Traffic, in the direction that the tenant sees.",
      "nets", { TENANT, { "interface", "interface" } }, "direction",
      { { "receive", "rx_bytes" }, { "transmit", "tx_bytes" } } },
    { "virtprof_network_drops_total", "Dropped packets, in the direction that the tenant sees.",
      "nets", { TENANT, { "interface", "interface" } }, "direction",
      { { "receive", "rx_dropped" }, { "transmit", "tx_dropped" } } },
    { "virtprof_own_cpu_seconds_total", "CPU time of virtprof's own processes.",
      "quality", COLUMN("count"), .what = "own_cpu_ns" },
    { "virtprof_own_peak_memory_bytes", "The most memory that virtprof has had resident.",
      "quality", COLUMN("count"), .what = "own_peak_memory_bytes" },
    { "virtprof_quality_total", "Losses and overflows: the counts in the quality view.",
      "quality", { { "what", "what" } }, COLUMN("count") },
    { NULL },
};
// clang-format on

const Family *families_all(void)
{
    return families;
}

static void add_columns(GPtrArray *columns, const FamilyLabel *labels, size_t most)
{
    for (size_t i = 0; i < most && labels[i].column; i++) {
        if (!g_ptr_array_find_with_equal_func(columns, labels[i].column, g_str_equal, NULL))
            g_ptr_array_add(columns, (void *)labels[i].column);
    }
}

const char **families_columns(const char *view)
{
    GPtrArray *columns = g_ptr_array_new();
    for (const Family *family = families; family->name; family++) {
        if (!g_str_equal(family->view, view))
            continue;
        add_columns(columns, family->labels, MAX_FAMILY_LABELS);
        add_columns(columns, family->columns, MAX_FAMILY_COLUMNS);
    }
    g_ptr_array_add(columns, NULL);
    return (const char **)g_ptr_array_free(columns, false);
}

// Alerts tell waits for a CPU limit from all others by this one cause, whoever's limit it is.
const char *family_label_value(const FamilyLabel *label, const char *text)
{
    bool is_shared_quota = g_str_equal(label->label, "cause") && !g_strcmp0(text, "shared-quota");
    return is_shared_quota ? "quota" : text;
}

char *family_sum_sql(const Family *family)
{
    GString *sql = g_string_new(NULL);
    for (size_t i = 0; i < MAX_FAMILY_COLUMNS && family->columns[i].column; i++)
        g_string_append_printf(sql, "%sifnull(%s, 0)", i ? " + " : "", family->columns[i].column);
    return g_string_free(sql, false);
}
