// What every loader of a BPF object needs: one parsed copy of the kernel's types to ask what it can
// do, and errors that name the way out.
//
//     if (!loader_prepare(settings, error))
//         return NULL;
//     struct x_bpf *bpf = x_bpf__open();
//     if (!bpf || x_bpf__load(bpf) != 0)
//         return loader_fail("cannot load x", error);
#pragma once

#include "host/collect/source.h"

// Fails if BPF is turned off or the kernel has no BTF. libbpf's log goes to g_debug() from now on.
bool loader_prepare(const CollectSettings *settings, GError **error);

// Sets ERROR to WHAT, the cause that errno gives, and a hint. Returns NULL.
void *loader_fail(const char *what, GError **error);

// These know of the kernel's own types, not of its modules'.
bool kernel_has_field(const char *struct_name, const char *field);
bool kernel_has_function(const char *name);
bool kernel_has_tracepoint(const char *name);

// Frees the types, which take megabytes. A later question parses them again.
void kernel_forget_types(void);

// Mounts tracefs if need be, and says whether it has the event, a module's included.
bool kernel_has_event(const char *system, const char *name);
