// The child of libvirt_query.c. Its argument is the URI. To the socket that is its input it writes
// strings that each end with a NUL: for every domain its XML and its addresses, then an empty one,
// then the error, which is empty on success.
#pragma once

#define LIBVIRT_CHILD_NAME "virtprof-virt"

int libvirt_child_main(char **argv);
