// Runs the sources on GLib's default main context, and commits an interval at each tick.
#pragma once

#include "host/collect/source.h"

typedef struct Collector Collector;

// Called after each commit, until the run is told to stop. Returning false tells it to.
typedef bool CollectorTickFunc(const Tick *tick, void *data);

// Opens the sources. SETTINGS and WRITER must outlive the collector.
Collector *collector_new(const CollectSettings *settings, Writer *writer, GError **error);
void collector_free(Collector *collector);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Collector, collector_free)

// While the host is small enough for that to be cheap, intervals last a second, and those of the
// settings become the detail periods.
void collector_read_each_second(Collector *collector);

// Opens the window.
void collector_start(Collector *collector);

// Collects until DURATION_NS has passed (0 for no limit), SIGINT, SIGTERM or SIGHUP comes, or
// collector_stop() is called; then lets the sources finish. ON_TICK may be NULL.
bool collector_run(Collector *collector, int64_t duration_ns, CollectorTickFunc *on_tick,
                   void *data, GError **error);
void collector_stop(Collector *collector);

// Says that a child of ours is the user's command, whose work is not virtprof's.
void collector_disown(Collector *collector, int command_pid);

// The time since the window opened.
int64_t collector_elapsed_ns(const Collector *collector);

// Ends the open interval and its detail period now. Any thread may call it.
void collector_hurry(Collector *collector);

// The names that CollectSettings.without takes. Free the result with g_strfreev().
char **collector_optional_sources(void);
