// Guests' accesses to ports, MMIO addresses and MSRs: summed in the kernel, and read once an
// interval. Nothing is loaded until KVM is.

#include "host/collect/bpf/loader.h"
#include "host/collect/bpf/maps.h"
#include "host/collect/devices/shared.h"
#include "host/collect/ledger/kvm_hooks.h"
#include "host/collect/ledger/ledger.h"
#include "host/guests/symbols/guest_names.h"
#include "host/ledger/access_sums.h"

#include "host/collect/devices/devices.skel.h"

#include <sys/sysinfo.h>

#define NOT_MEASURED "exits are not counted by device"

enum {
    LEAST_COUNTS = 8192,
    COUNTS_PER_CPU = 512,
};

typedef struct {
    Collection *collection;
    struct devices_bpf *bpf; // NULL until KVM has been loaded
    AccessSums *sums;
} Devices;

static bool load_program(struct devices_bpf *bpf, const Ledger *ledger, GError **error)
{
    if (!bpf)
        return loader_fail(NOT_MEASURED, error);
    if (!ledger_share(ledger, bpf->obj, error))
        return false;
    bpf_map__set_max_entries(bpf->maps.access_vcpus,
                             bpf_map__max_entries(bpf->maps.ledger_threads));
    bpf_map__set_max_entries(bpf->maps.access_counts,
                             MAX(LEAST_COUNTS, COUNTS_PER_CPU * get_nprocs()));
    return (loader_load(bpf->skeleton) && devices_bpf__attach(bpf) == 0) ||
           loader_fail(NOT_MEASURED, error);
}

static void follow_kvm(void *state)
{
    Devices *devices = state;
    Writer *writer = devices->collection->writer;
    g_autoptr(GError) fault = NULL;
    if (devices->bpf || !kvm_is_loaded())
        return;
    devices->bpf = devices_bpf__open_opts(loader_options());
    if (load_program(devices->bpf, devices->collection->ledger, &fault)) {
        writer_set_meta(writer, field_figure("knows_devices", 1));
        return;
    }
    g_clear_pointer(&devices->bpf, devices_bpf__destroy);
    writer_warn_onward(writer, 0, "%s", fault->message);
}

static void *devices_open(Collection *collection, GError **error G_GNUC_UNUSED)
{
    Devices *devices = g_new(Devices, 1);
    *devices = (Devices){ collection, .sums = access_sums_new(collection->writer) };
    follow_kvm(devices);
    return devices;
}

static void add_counts(const void *key, const void *value, void *data)
{
    const Devices *devices = data;
    const Collection *collection = devices->collection;
    const AccessKey *access = key;
    const AccessCounts *counts = value;
    Owner owner = ledger_owner(collection->ledger, access->slot);
    AccessRow row = {
        .tenant = owner.tenant,
        .access = access_sums_name(devices->sums, access->kind),
        .reason = ledger_exit_name(collection->ledger, access->reason),
        .address = access->address == OTHER_ADDRESSES ? UNKNOWN : (int64_t)access->address,
        .count = (Figure)counts->count,
        .handling_ns = access->reason ? (Figure)counts->handling_ns : UNKNOWN,
    };
    access_sums_add(devices->sums, &row);
    if (collection->guest_names && owner.vcpu && access->kind != ACCESS_MSR)
        guest_names_want_resources(collection->guest_names, owner.tenant);
}

static void take_counts(void *state)
{
    Devices *devices = state;
    if (!devices->bpf)
        return;
    map_drain(devices->bpf->maps.access_counts, add_counts, devices);
    devices->bpf->bss->reading++;
    take_lost_count(devices->collection->writer, "device_accesses_lost",
                    &devices->bpf->bss->lost_accesses);
}

static void devices_start(void *state)
{
    Devices *devices = state;
    ledger_watch(devices->collection->ledger, &(LedgerWatcher){ devices, take_counts, follow_kvm });
    if (!devices->bpf)
        return;
    map_drain(devices->bpf->maps.access_counts, NULL, NULL);
    devices->bpf->bss->reading++;
    devices->bpf->bss->lost_accesses = 0;
}

static void devices_read(void *state, const Tick *tick G_GNUC_UNUSED)
{
    take_counts(state);
}

static void devices_flush(void *state, const Tick *tick)
{
    if (tick->ends_detail)
        access_sums_flush(((Devices *)state)->sums);
}

static void devices_stop(void *state)
{
    g_clear_pointer(&((Devices *)state)->bpf, devices_bpf__destroy);
}

static void devices_free(void *state)
{
    Devices *devices = state;
    devices_stop(devices);
    access_sums_free(devices->sums);
    g_free(devices);
}

const Source devices_source = {
    .name = "devices",
    .needs = PART_LEDGER,
    .uses = PART_GUEST_NAMES,
    .open = devices_open,
    .start = devices_start,
    .read = devices_read,
    .flush = devices_flush,
    .stop = devices_stop,
    .free = devices_free,
};
