// A source measures one thing on the live host and adds its rows to the recording. The collector
// runs every source on one thread, so none of these calls may block on a tenant or a daemon.
#pragma once

#include "base/clock.h"
#include "host/collect/for_each.h"
#include "host/collect/settings.h"
#include "host/recording/writer.h"

#define COLLECT_ERROR (g_quark_from_static_string("virtprof-collect"))

// What one source does for others.
enum {
    PART_TENANTS = 1 << 0, // all but the last are the members of Collection with the same names
    PART_LEDGER = 1 << 1,
    PART_RESOLVER = 1 << 2,
    PART_MEMORY_GUESTS = 1 << 3,
    PART_GUEST_NAMES = 1 << 4,
    PART_INDIRECT = 1 << 5,
    PART_LINKS = 1 << 6,
    PART_USAGE_ROWS = 1 << 7, // those of the interval, added by the flush
};

// What sources share. The source that provides a part sets it in open(). A part stays NULL if its
// source is off or could not open.
typedef struct {
    const CollectSettings *settings;
    Writer *writer;
    int64_t origin_ns; // CLOCK_MONOTONIC at time 0 of the recording; set before start()
    struct TenantMap *tenants;
    struct Ledger *ledger;
    struct Resolver *resolver;
    struct MemoryGuests *memory_guests;
    struct GuestNames *guest_names;
    struct Indirect *indirect;
    struct Links *links;
    struct Memory *memory;
} Collection;

// The interval that has just ended, in the recording's time.
typedef struct {
    int64_t start_ns;
    int64_t end_ns;
    bool ends_detail; // rows of detail series are due; always so in the last interval
    bool is_last;
} Tick;

// Only name and open are required. A source may watch descriptors and set timers on GLib's default
// main context.
typedef struct {
    const char *name;
    bool is_required; // else a failure to open is a warning, and the rest goes on

    // A source opens, reads and flushes after those that provide the parts that it needs or uses,
    // and it finishes and is freed before them.
    unsigned provides;
    unsigned needs; // without one of these, it stays off
    unsigned uses;
    bool is_outermost; // it opens before all others, and so finishes after them

    // Gets ready, and returns the source's state. NULL with no error: there is nothing to do.
    void *(*open)(Collection *collection, GError **error);
    // Takes the first reading. Quick, since every source's window should open at the same instant.
    void (*start)(void *state);
    // Takes the reading that ends an interval. Quick, for the same reason.
    void (*read)(void *state, const Tick *tick);
    // Turns that reading into rows.
    void (*flush)(void *state, const Tick *tick);
    // Stops watching, right after the last flush.
    void (*stop)(void *state);
    // Does the slow work that has to stay outside the window.
    void (*finish)(void *state);
    void (*free)(void *state);
} Source;
