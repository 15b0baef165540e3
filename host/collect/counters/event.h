// Events by perf's names: "cycles", "instructions:u", "LLC-load-misses", "kvm:kvm_mmio", "r01c2".
#pragma once

#include <glib.h>
#include <linux/perf_event.h>
#include <stdbool.h>

#define EVENT_ERROR (g_quark_from_static_string("virtprof-event"))

enum {
    EVENT_ERROR_UNKNOWN, // the name is not among event_list_names()
    EVENT_ERROR_MODIFIER,
    EVENT_ERROR_UNAVAILABLE,
};

// Sets the type, the config and what is excluded, and a sample_period that suits the event.
bool event_parse(const char *name, struct perf_event_attr *attr, GError **error);

char **event_list_names(void);

// Whether the event counts nanoseconds.
bool event_is_clock(const struct perf_event_attr *attr);

bool event_is_hardware(const struct perf_event_attr *attr);

// Fails for an event that can drive samples, but whose count would not be what its name says.
bool event_check_count(const char *name, const struct perf_event_attr *attr, GError **error);

// Finds out whether this host can count it.
bool event_try(const char *name, const struct perf_event_attr *attr, GError **error);

// Returns a descriptor for the event on one CPU, or -1 with errno set.
int event_open(const struct perf_event_attr *attr, int cpu);

// Explains why perf_event_open() failed with CODE.
void event_fail(GError **error, const char *name, const struct perf_event_attr *attr, int code);
