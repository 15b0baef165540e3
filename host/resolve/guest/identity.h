// Which guest it is, as far as the guest options care.
#pragma once

#include <sys/types.h>

// What is not known is NULL or 0.
typedef struct {
    const char *name;
    const char *address; // from libvirt
    pid_t host_pid;
} GuestIdentity;
