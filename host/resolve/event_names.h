// perf's names for hardware, software, cache and raw events. Live events and imports share them.
#pragma once

#include <glib.h>
#include <linux/perf_event.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct {
    const char *name;
    const char *alias;
    uint32_t type;
    uint64_t config;
    uint64_t period;
} NamedEvent;

// NAME has no modifiers. It sets the type, the config and the period.
bool event_find_named(const char *name, NamedEvent *event);

void event_add_names(GStrvBuilder *names);

// The name of a hardware, software, cache or raw event, without modifiers; else NULL.
char *event_name(const struct perf_event_attr *attr);
