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

struct bpf_program;
struct tep_event;

// Fails if BPF is turned off, or the kernel has no BTF or a ring lock that sleeps. libbpf's log
// goes to g_debug() from now on.
bool loader_prepare(const CollectSettings *settings, GError **error);

// Sets ERROR to WHAT, the cause that errno gives, and a hint. Returns NULL.
void *loader_fail(const char *what, GError **error);

// These know of the kernel's own types, not of its modules'.
bool kernel_has_field(const char *struct_name, const char *field);
bool kernel_has_function(const char *name);
bool kernel_has_tracepoint(const char *name);

// True of PREEMPT_RT kernels from before the fix for CVE-2024-50138. There a write to a BPF ring
// from the scheduler or an interrupt can hang the host.
bool kernel_ring_lock_sleeps(void);

// False of a module that is not loaded, is built in, or has no BTF.
bool kernel_has_module_types(const char *module);

// The names of an enum's values from 0 up to the first gap. Free the result with g_strfreev().
char **kernel_enum_names(const char *name);

// Frees the types, which take megabytes. A later question parses them again.
void kernel_forget_types(void);

// The format of a trace event, a module's included, or NULL. It lives as long as the process. Where
// tracefs is not mounted, this reads from a private mount that leaves nothing behind.
struct tep_event *kernel_event(const char *system, const char *name);

// The names of all trace events, as "system:name"; none if tracefs cannot be read.
char **kernel_list_events(void);

// Runs a SEC("raw_tp") program that answers yes or no. No, if it was not loaded.
bool loader_ask(const struct bpf_program *program);

// Attaches a SEC("tracepoint") program, which libbpf can do only through a mounted tracefs. Returns
// NULL and sets errno on failure.
struct bpf_link *loader_attach_event(const struct bpf_program *program,
                                     const struct tep_event *event);
