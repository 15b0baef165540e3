// Asks libvirt about its running domains, over a read-only connection. The library is large and its
// daemon can hang, so both are kept to a child process that is never waited on for long.
#pragma once

#include "mapping/domain.h"

#include <stdbool.h>

#define LIBVIRT_SYSTEM_URI "qemu:///system"

typedef struct LibvirtQuery LibvirtQuery;

// DOMAINS holds each Domain, and FUNC may steal them. On failure it is NULL, and ERROR is set.
// FUNC may free the query.
typedef void LibvirtFunc(GPtrArray *domains, const GError *error, void *data);

// FUNC is called once, from the default main context or from libvirt_query_wait().
LibvirtQuery *libvirt_query_new(const char *uri, LibvirtFunc *func, void *data, GError **error);

// Abandons the query, if it has not ended.
void libvirt_query_free(LibvirtQuery *query);

// Returns whether the query ended in time, in which case its function has been called.
bool libvirt_query_wait(LibvirtQuery *query, int timeout_ms);
