// The kernel's announcements of devices, modules and VMs that come and go.
#pragma once

#include <stddef.h>

typedef struct Uevents Uevents;

// A message is "ACTION@PATH", then "KEY=value" strings. It is NULL where some have been lost.
typedef void UeventFunc(const char *message, size_t size, void *data);

// Calls FUNC from the default main context. It gives NULL if uevents are out of reach.
Uevents *uevents_new(UeventFunc *func, void *data);
void uevents_free(Uevents *uevents);

// Calls FUNC now, for those that have come.
void uevents_drain(Uevents *uevents);
