// The executable memory of a process. A set of regions is shared between threads and between
// forked processes, and is copied before it changes.
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

// What is mapped. It never changes, and is counted with g_atomic_rc_box.
typedef struct {
    dev_t device;
    uint64_t inode;
    int64_t seen_ns;      // it was mapped by then, on CLOCK_MONOTONIC
    const char *build_id; // may be NULL
    char path[];
} Backing;

Backing *backing_new(const Backing *fields, const char *path);

// Whether it is memory of the kind that a JIT compiler writes code to, and no file.
bool backing_is_anonymous(const Backing *backing);

typedef struct {
    uint64_t start;
    uint64_t end;
    uint64_t file_offset;
    Backing *backing;
} Region;

Region region_copy(const Region *region);
void region_clear(Region *region);

// NULL is the empty set.
typedef struct Regions Regions;

Regions *regions_ref(Regions *regions);
void regions_unref(Regions *regions);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Regions, regions_unref)

// Takes over the region, which replaces whatever it covers. One with no backing leaves a hole, and
// so does any region once the set is full.
void regions_put(Regions **regions, Region region);

const Region *regions_find(const Regions *regions, uint64_t address);

// Reads the text of /proc/PID/maps. Paths lose the prefix ROOT.
Regions *regions_read(int fd, const char *root, int64_t seen_ns);
