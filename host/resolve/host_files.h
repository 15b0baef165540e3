// Reaches the files whose code runs on this host. Whatever takes a root or a process may wait for
// a tenant's file system.
#pragma once

#include "host/resolve/address_space.h"
#include "mapping/root.h"

// An ElfFile's `open`, for a Root. A NULL root has no files.
int open_in_root(const char *path, void *root);

// NULL if the process has gone.
Root *root_of_space(const AddressSpace *space);

// These give a descriptor that keeps a file within reach after its name or its tenant has gone, or
// -1. It can be read only through reopen(), and closing it never waits for a file server.
int hold_mapped_file(const AddressSpace *space, const Region *region);
int hold_file_by_path(const Root *root, const Backing *backing, bool is_own_root);
int hold_jit_map(const AddressSpace *space, char **path);
int hold_vdso(void); // of 64-bit processes

// NULL if it has none.
char *running_kernel_build_id(void);
