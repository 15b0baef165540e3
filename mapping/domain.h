// What libvirt knows of a running domain.
#pragma once

#include "mapping/vm_hardware.h"

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

typedef enum {
    DISK_READ,
    DISK_WRITE,
    DISK_FLUSH,
    DISK_OPS,
} DiskOp;

// The requests that a disk has completed since QEMU started. The time includes QEMU's throttling.
typedef struct {
    uint64_t requests;
    uint64_t bytes;
    uint64_t time_ns;
} DiskCounters;

// A disk's <iotune>, by the names that `virsh blkdeviotune` takes. 0 is no limit.
typedef struct {
    uint64_t total_bytes_sec;
    uint64_t read_bytes_sec;
    uint64_t write_bytes_sec;
    uint64_t total_iops_sec;
    uint64_t read_iops_sec;
    uint64_t write_iops_sec;
} IoTune;

typedef struct {
    char *target;   // "vda"
    char *bus;      // "virtio", "sata"; may be NULL
    char *source;   // a path on the host, or the name of a network disk; may be NULL
    char *protocol; // of a network disk: "rbd", "nbd"; else NULL
    bool is_emulated;
    IoTune iotune;
    char *iotune_group; // of the disks that share that limit, or NULL

    int64_t read_at_ns; // when the counters were read, on CLOCK_MONOTONIC; 0 if they never were
    DiskCounters counters[DISK_OPS];
} DomainDisk;

typedef struct Domain {
    char *name;
    char *uuid;
    char *display_name;   // OpenStack's name for the instance, or NULL
    char **addresses;     // the guest's IP addresses, IPv4 first; never NULL
    uint32_t vsock_cid;   // 0 if it has no vsock device
    GHashTable *channels; // the name of a virtio-serial port -> the host's Unix socket for it
    GArray *disks;        // of DomainDisk, without CD-ROMs, floppies and those of the next
    // A device whose requests do not pass through QEMU: "vhost-user-blk", "vhost-scsi" or NULL.
    const char *vhost_storage;
    VmHardware hardware;
    int64_t balloon_bytes; // what the balloon has taken of hardware.memory_bytes; -1 if unknown
} Domain;

// Reads a domain's XML description. It has no addresses, and no counters.
Domain *domain_parse(const char *xml, GError **error);
void domain_free(Domain *domain);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Domain, domain_free)

// BYTES is what the balloon leaves to the guest.
void domain_set_current_memory(Domain *domain, int64_t bytes);

// NULL if it has no such disk.
DomainDisk *domain_find_disk(const Domain *domain, const char *target);
