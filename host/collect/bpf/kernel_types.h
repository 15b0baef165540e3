// Asks the running kernel's BTF what the kernel can do. One parsed copy serves all questions, so
// they are for the collector's thread alone.
#pragma once

#include <stdbool.h>

#define BTF_FOLDER "/sys/kernel/btf/"
#define BTF_PATH BTF_FOLDER "vmlinux"

struct btf;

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

// The types of the kernel and of KVM that have a counterpart in LOCAL, a BPF object's. Their ids
// are not the kernel's, so a program that needs one of those has it from `enum kernel_type_id`,
// which is added. Free the result with btf__free(). NULL with errno set on failure.
struct btf *kernel_types_for(const struct btf *local);

// Frees the types, which take megabytes. A later question parses them again.
void kernel_forget_types(void);
