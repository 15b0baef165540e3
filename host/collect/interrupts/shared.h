// What the interrupts' BPF programs and their loaders share.
#pragma once

#include <linux/types.h>

// What user space has to know at once.
typedef enum {
    NEWS_SOFTNET, // the CPUs' backlogs have been found
    NEWS_FLOOD,   // a CPU has so many softirqs that their hooks slow it
} InterruptNews;

typedef struct InterruptKey {
    __u32 slot; // the ledger's, of the thread that was interrupted
    __u32 cpu;
} InterruptKey;

typedef struct InterruptSums {
    __u64 hard_ns;
    __u64 soft_ns;
} InterruptSums;

// The way that a packet took through a softirq.
typedef struct PacketPath {
    __u32 from;       // the index of the host's interface on which it came in, or 0;
    __u32 namespace;  // or else the inode of the other network namespace in which it was seen
    __u32 to;         // the last of the host's interfaces to which it was passed on, or 0
    __u32 is_steered; // FROM has its packets handled on CPUs of its choice, by RPS
} PacketPath;

typedef struct PacketKey {
    __u32 slot; // of the thread that was interrupted
    PacketPath path;
} PacketKey;
