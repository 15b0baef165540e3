// The socket on which `serve` listens.
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <sys/socket.h>

#define SERVE_ERROR (g_quark_from_static_string("virtprof-serve"))

// ADDRESS is "ADDR:PORT", "[ADDR]:PORT", "localhost:PORT", or ":PORT" for every IPv4 address. No
// name is looked up. A malformed one is a G_OPTION_ERROR. Returns the socket, or -1.
int listener_open(const char *address, GError **error);

// As in "http://127.0.0.1:9762", with the port that the socket got.
char *listener_url(int fd);

bool listener_is_loopback(const struct sockaddr *peer);
