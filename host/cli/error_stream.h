// Standard error, for commands whose work matters more than their messages.
#pragma once

#include <stdbool.h>

// From now on a thread does the writing, so a reader that has gone or stalls harms nothing. Text
// that would pile up is left out, and the reader is told so. Exit waits a few seconds for the rest.
void error_stream_detach(void);

// Any thread may call it.
void error_stream_write(const char *text);

// Whether text waits for its turn.
bool error_stream_is_behind(void);
