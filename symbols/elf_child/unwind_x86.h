#pragma once

#include <glib.h>

// The answer to REQUEST_UNWIND, from libdw.
GVariant *unwind_answer(GVariant *request, const int *fds, size_t fd_count);
