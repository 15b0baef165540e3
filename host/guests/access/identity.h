// Which guest it is, as far as the guest options care.
#pragma once

#include <sys/types.h>

// What is not known is NULL or 0.
typedef struct {
    const char *name;
    const char *address; // from libvirt
    pid_t host_pid;
} GuestIdentity;

// Makes TARGET a copy that owns its strings, and frees those that it had.
void guest_identity_copy(GuestIdentity *target, const GuestIdentity *source);
void guest_identity_clear(GuestIdentity *copy);
