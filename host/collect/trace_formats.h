// The kernel's trace events, as tracefs describes them.
#pragma once

// The format of a trace event, a module's included, or NULL. It lives as long as the process. Where
// tracefs is not mounted, this reads from a private mount that leaves nothing behind.
struct tep_event *kernel_event(const char *system, const char *name);

// The names of all trace events, as "system:name"; none if tracefs cannot be read.
char **kernel_list_events(void);
