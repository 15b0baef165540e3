// Fetches files by build id from the debuginfod servers that the operator has named, and from no
// others. A child does it, since libdebuginfod brings in some thirty libraries and can hang.
//
// The servers, and the time that may be spent on them, are the whole process's. Any thread may ask.
#pragma once

#include <stdbool.h>

#define DEBUGINFOD_CHILD_NAME "virtprof-fetch"

// Call it before any naming begins. A live recording waits for servers only briefly.
void debuginfod_add_server(const char *url, bool is_live);

// The path of the debug file, or with NEEDS_CODE of the program, in the cache; or NULL. BUILD_ID is
// hexadecimal. Only the server vouches for what the file holds.
char *debuginfod_fetch(const char *build_id, bool needs_code);

// Why a file was not fetched, unless that is only because no server has it; or NULL.
char *debuginfod_take_warning(void);

int debuginfod_child_main(char **argv);
