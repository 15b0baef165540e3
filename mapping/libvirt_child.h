// The child of libvirt_link.c. Its argument is the URI. Its input is a socket, on which it takes
// requests, and sends their answers and libvirt's events. It ends with its connection.
#pragma once

#define LIBVIRT_CHILD_NAME "virtprof-virt"

int libvirt_child_main(char **argv);
