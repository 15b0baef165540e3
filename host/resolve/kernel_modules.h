// The modules that were loaded at some time. A module that is loaded again, even at the same
// address, is another one. A set never changes, so threads may share it.
#pragma once

#include <glib.h>
#include <stdbool.h>

typedef struct KernelModules KernelModules;

KernelModules *kernel_modules_read(void);
KernelModules *kernel_modules_ref(KernelModules *modules);
void kernel_modules_unref(KernelModules *modules);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(KernelModules, kernel_modules_unref)

// Those that were loaded all the time from one reading to the other.
KernelModules *kernel_modules_intersect(const KernelModules *before, const KernelModules *after);

// Whether both have the same module of that name.
bool kernel_modules_share(const KernelModules *a, const KernelModules *b, const char *name);
bool kernel_modules_include(const KernelModules *all, const KernelModules *some);
