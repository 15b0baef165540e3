// Where each BPF program of this host ends. kallsyms does not say, and the code that follows one
// may be a classic filter, such as seccomp's, which it does not list at all.
#pragma once

#include <glib.h>

// The bytes of each function, by its address. It is empty without CAP_SYS_ADMIN.
GHashTable *program_sizes_read(void);
