// What libvirt knows of a running domain.
#pragma once

#include <glib.h>
#include <stdint.h>

typedef struct Domain {
    char *name;
    char *uuid;
    char *display_name;   // OpenStack's name for the instance, or NULL
    char **addresses;     // the guest's IP addresses, IPv4 first; never NULL
    uint32_t vsock_cid;   // 0 if it has no vsock device
    GHashTable *channels; // the name of a virtio-serial port -> the host's Unix socket for it
} Domain;

// Reads a domain's XML description. It has no addresses.
Domain *domain_parse(const char *xml, GError **error);
void domain_free(Domain *domain);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Domain, domain_free)
