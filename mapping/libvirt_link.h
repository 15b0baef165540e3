// The one connection to libvirt, which is read-only. The library is large and its daemon can hang,
// so both are kept to a child process. Requests go to it at a bounded rate for the whole host.
#pragma once

#include "mapping/libvirt_message.h"
#include "mapping/tenant_map.h"

#define LIBVIRT_SYSTEM_URI "qemu:///system"

typedef struct LibvirtLink LibvirtLink;

// FUNC gets each message of the child's, from the default main context or from libvirt_link_wait().
// It may make requests, but must not free the link.
typedef void LibvirtFunc(const LibvirtMessage *message, void *data);
LibvirtLink *libvirt_link_new(const char *uri, LibvirtFunc *func, void *data);
void libvirt_link_free(LibvirtLink *link);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(LibvirtLink, libvirt_link_free)

// It never waits. A request is dropped if its like has not been answered yet, and this then gives
// false. TEXT may be NULL.
bool libvirt_link_ask(LibvirtLink *link, LibvirtMessageKind request, const char *uuid,
                      const char *text);

// Sends the requests whose turn has come. Call it about once a second.
void libvirt_link_refresh(LibvirtLink *link);

// Waits for the connection, and for the answers to all that the rate allows. It fails if they did
// not come in time, or the link has broken.
bool libvirt_link_wait(LibvirtLink *link, int timeout_ms, GError **error);

// A link that has broken stays so. FUNC has then had a LIBVIRT_FAILED.
bool libvirt_link_is_broken(const LibvirtLink *link);

LibvirtCpu libvirt_link_cpu(const LibvirtLink *link);
