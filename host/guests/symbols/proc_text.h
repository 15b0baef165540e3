// Picks figures out of the small files of a guest's /proc. Any text may be NULL, or hostile.
#pragma once

#include <glib.h>

// 0 if the text is no PID.
pid_t proc_text_pid(const char *text);

// The set of PIDs in a task's `children`.
GHashTable *proc_text_children(const char *text);

// The innermost PID in a `status`: OUTER_PID if it does not say, and 0 if it is malformed.
pid_t proc_text_inner_pid(const char *text, pid_t outer_pid);

// From a `mountinfo`, the device and the folder on it that are mounted at the root; or NULL.
char *proc_text_root_mount(const char *text);

// The name, size and address of each module, without the counts of use that change all the time.
char *proc_text_summarize_modules(const char *text);
