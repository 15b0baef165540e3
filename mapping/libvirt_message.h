// What passes between libvirt_link.c and its child, over a socket of packets.
#pragma once

#include "mapping/domain.h"
#include "mapping/tenant_state.h"

enum {
    UUID_TEXT_BYTES = 37,
};

typedef enum {
    // Requests. Each is answered with a LIBVIRT_DONE, after whatever could be found.
    LIBVIRT_DESCRIBE,  // gives LIBVIRT_STATE, LIBVIRT_ADDRESSES and then LIBVIRT_XML
    LIBVIRT_GET_JOB,   // gives LIBVIRT_JOB
    LIBVIRT_GET_DISKS, // the text has their targets, between spaces; gives a LIBVIRT_DISK for each
    LIBVIRT_REQUESTS,

    LIBVIRT_CONNECTED = LIBVIRT_REQUESTS,
    LIBVIRT_FAILED, // the text says why; it is the last message
    LIBVIRT_DONE,
    LIBVIRT_XML,
    LIBVIRT_ADDRESSES, // between spaces, IPv4 first
    LIBVIRT_JOB,
    LIBVIRT_DISK, // the text is its target

    // These also come unasked.
    LIBVIRT_STATE, // a pause for a migration is STATE_MIGRATING, and REASON_UNKNOWN
    LIBVIRT_BALLOON,
    LIBVIRT_XML_CHANGED,
    LIBVIRT_JOB_CHANGED,
} LibvirtMessageKind;

// A packet is this, with the text's NUL.
typedef struct {
    LibvirtMessageKind kind;
    char uuid[UUID_TEXT_BYTES];
    int64_t time_ns;       // on CLOCK_MONOTONIC
    int64_t daemon_cpu_ns; // what the daemon has spent on this child so far
    union {
        int domain_count;           // LIBVIRT_CONNECTED: of those that run
        LibvirtMessageKind request; // LIBVIRT_DONE
        bool is_migrating_out;      // LIBVIRT_JOB
        DiskCounters counters[DISK_OPS];
        TenantState state;
        int64_t current_bytes; // LIBVIRT_BALLOON: what it leaves to the guest
    };
    char text[];
} LibvirtMessage;

// For both ends. TEXT may be NULL, and FLAGS are those of send(2).
bool libvirt_message_send(int fd, const LibvirtMessage *message, const char *text, int flags);

// NULL with errno set on failure, which at the socket's end is EPIPE. Free the result.
LibvirtMessage *libvirt_message_receive(int fd, int flags);
