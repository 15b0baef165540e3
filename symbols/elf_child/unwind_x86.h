#pragma once

#include <glib.h>

// The reply to REQUEST_UNWIND, from libdw.
GVariant *unwind_reply(GVariant *request, const int *fds, size_t fd_count);
