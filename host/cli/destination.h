// What -o may name. A refusal is bad usage.
#pragma once

#include <glib.h>
#include <stdbool.h>

// Refuses "-": a recording is a database, which cannot be streamed.
bool destination_check_recording(const char *path, GError **error);

// Refuses the file that INPUT names too.
bool destination_check_apart(const char *path, const char *input, GError **error);
