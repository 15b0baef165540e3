#include "host/guests/access/identity.h"

#include <glib.h>

void guest_identity_copy(GuestIdentity *target, const GuestIdentity *source)
{
    GuestIdentity copy = { g_strdup(source->name), g_strdup(source->address), source->host_pid };
    guest_identity_clear(target);
    *target = copy;
}

void guest_identity_clear(GuestIdentity *copy)
{
    g_free((char *)copy->name);
    g_free((char *)copy->address);
    *copy = (GuestIdentity){ 0 };
}
