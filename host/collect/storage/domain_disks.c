#include "host/collect/storage/domain_disks.h"

#include "host/collect/disks/nearest_limit.h"
#include "host/collect/storage/ops.h"
#include "mapping/domain.h"

#define LONGEST_PAUSE_NS (10 * NS_PER_S)

G_STATIC_ASSERT((int)DISK_WRITE == STORAGE_WRITE && (int)DISK_FLUSH == STORAGE_FLUSH);

typedef struct {
    int64_t read_at_ns;
    DiskCounters counters[DISK_OPS];
} DiskReading;

void domain_disks_clear(DomainDisks *disks)
{
    g_clear_pointer(&disks->readings, g_hash_table_unref);
}

int64_t domain_disks_due_ns(const DomainDisks *disks)
{
    return disks->read_ns + MIN(disks->read_ns - disks->used_ns, LONGEST_PAUSE_NS);
}

bool domain_disks_are_overdue(const DomainDisks *disks, int64_t time_ns)
{
    return !disks->asked_ns && domain_disks_due_ns(disks) < time_ns;
}

void domain_disks_ask(DomainDisks *disks, TenantMap *map, const Tenant *vm)
{
    disks->asked_ns = disks->asked_ns ?: clock_now_ns(CLOCK_MONOTONIC);
    tenant_map_poll_disks(map, vm);
}

// QEMU does not limit flushes.
static NearestLimit find_limit(const IoTune *tune, const DiskCounters gains[DISK_OPS], DiskOp op)
{
    NearestLimit nearest = { 0 };
    const DiskCounters *read = &gains[DISK_READ], *written = &gains[DISK_WRITE];
    if (op == DISK_FLUSH)
        return nearest;
    nearest_limit_try(&nearest, "total_iops_sec", tune->total_iops_sec,
                      read->requests + written->requests);
    nearest_limit_try(&nearest, "total_bytes_sec", tune->total_bytes_sec,
                      read->bytes + written->bytes);
    if (op == DISK_READ) {
        nearest_limit_try(&nearest, "read_iops_sec", tune->read_iops_sec, read->requests);
        nearest_limit_try(&nearest, "read_bytes_sec", tune->read_bytes_sec, read->bytes);
    } else {
        nearest_limit_try(&nearest, "write_iops_sec", tune->write_iops_sec, written->requests);
        nearest_limit_try(&nearest, "write_bytes_sec", tune->write_bytes_sec, written->bytes);
    }
    return nearest;
}

// Fails if a counter has gone back, as when another disk has taken the target.
static bool subtract(DiskCounters gains[DISK_OPS], const DomainDisk *disk, const DiskReading *last)
{
    for (DiskOp op = 0; op < DISK_OPS; op++) {
        const DiskCounters *now = &disk->counters[op], *before = &last->counters[op];
        if (now->requests < before->requests || now->bytes < before->bytes ||
            now->time_ns < before->time_ns)
            return false;
        gains[op] = (DiskCounters){ now->requests - before->requests, now->bytes - before->bytes,
                                    now->time_ns - before->time_ns };
    }
    return true;
}

// Adds what the other disks that share DISK's limits have done since they were last recorded.
static void add_group_gains(DiskCounters sums[DISK_OPS], const DomainDisks *disks,
                            const Domain *domain, const DomainDisk *disk)
{
    for (unsigned i = 0; disk->iotune_group && i < domain->disks->len; i++) {
        const DomainDisk *other = &g_array_index(domain->disks, DomainDisk, i);
        if (other == disk || g_strcmp0(other->iotune_group, disk->iotune_group) != 0)
            continue;
        const DiskReading *last = g_hash_table_lookup(disks->readings, other->target);
        DiskCounters gains[DISK_OPS];
        if (!last || !subtract(gains, other, last))
            continue;
        for (DiskOp op = 0; op < DISK_OPS; op++) {
            sums[op].requests += gains[op].requests;
            sums[op].bytes += gains[op].bytes;
        }
    }
}

// Returns whether the disk was used.
static bool add_rows(const DomainDisks *disks, const Tenant *vm, const DomainDisk *disk,
                     const DiskReading *last, Writer *writer)
{
    DiskCounters gains[DISK_OPS], limited[DISK_OPS];
    if (!subtract(gains, disk, last))
        return false;
    memcpy(limited, gains, sizeof limited);
    add_group_gains(limited, disks, vm->domain, disk);

    bool is_used = false;
    int64_t span_ns = disk->read_at_ns - last->read_at_ns;
    for (DiskOp op = 0; op < DISK_OPS; op++) {
        if (gains[op].requests == 0)
            continue;
        is_used = true;
        NearestLimit limit = find_limit(&disk->iotune, limited, op);
        g_autofree char *setting = nearest_limit_spell(&limit);
        writer_add(writer, &(StorageRow){
                               .tenant = vm->id,
                               .disk = writer_epoch_name(writer, disk->target),
                               .op = writer_name(writer, storage_op_name((StorageOp)op)),
                               .setting = writer_epoch_name(writer, setting),
                               .requests = (Figure)gains[op].requests,
                               .bytes = (Figure)gains[op].bytes,
                               .latency_ns = (Figure)gains[op].time_ns,
                               .span_ns = span_ns,
                               .held_ns = nearest_limit_is_reached(&limit, span_ns) ? span_ns : 0,
                           });
    }
    return is_used;
}

static bool is_newer(const DomainDisk *disk, const DiskReading *last)
{
    return disk->read_at_ns > (last ? last->read_at_ns : 0);
}

static void keep_reading(DomainDisks *disks, const DomainDisk *disk)
{
    const DiskReading *last = g_hash_table_lookup(disks->readings, disk->target);
    if (!is_newer(disk, last))
        return;
    DiskReading *reading = g_new(DiskReading, 1);
    reading->read_at_ns = disk->read_at_ns;
    memcpy(reading->counters, disk->counters, sizeof reading->counters);
    g_hash_table_insert(disks->readings, g_strdup(disk->target), reading);
}

void domain_disks_record(DomainDisks *disks, const Tenant *vm, Writer *writer)
{
    if (!disks->readings)
        disks->readings = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    for (unsigned i = 0; i < vm->domain->disks->len; i++) {
        const DomainDisk *disk = &g_array_index(vm->domain->disks, DomainDisk, i);
        const DiskReading *last = g_hash_table_lookup(disks->readings, disk->target);
        if (!is_newer(disk, last))
            continue;
        if (!last || add_rows(disks, vm, disk, last, writer))
            disks->used_ns = disk->read_at_ns;
        disks->read_ns = disk->read_at_ns;
        disks->asked_ns = 0;
    }
    // Only now, since the disks of a group need each other's last readings.
    for (unsigned i = 0; i < vm->domain->disks->len; i++)
        keep_reading(disks, &g_array_index(vm->domain->disks, DomainDisk, i));
}
