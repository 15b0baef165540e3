// The host's ends of vsock and virtio-serial. None of these calls blocks, and each gives a
// descriptor or -1.
#pragma once

#include <glib.h>
#include <stdint.h>

int vsock_listen(unsigned port, GError **error);

// The kernel vouches for the CID, which is all that says who a guest is.
int vsock_accept(int listener, uint32_t *cid);

// The guest-cid on a VMM's command line, or 0: for VMs that libvirt does not know.
uint32_t vsock_find_cid(pid_t host_pid);

int serial_connect(const char *path, GError **error);
