// The symbols of one boot of a guest's kernel.
#pragma once

#include "host/guests/access/access_options.h"
#include "host/guests/access/files.h"
#include "host/guests/symbols/request.h"

typedef struct KernelTables KernelTables;

// From proc/kallsyms and proc/modules in FILES, or with no FILES from --guestkallsyms and
// --guestmodules. --guestvmlinux adds to either, or stands alone.
KernelTables *kernel_tables_read(GuestFiles *files, const GuestOptions *options, GError **error);
KernelTables *kernel_tables_parse(GBytes *kallsyms, GError **error);
void kernel_tables_free(KernelTables *kernel);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(KernelTables, kernel_tables_free)

// Whether the guest's modules have changed since, in a way that matters to these requests.
bool kernel_tables_are_stale(const KernelTables *kernel, GuestFiles *files, const GArray *requests);

// For symbols that may be another guest's or another boot's: it fails if most of the requests miss
// the kernel's text, which KASLR moves at each boot.
bool kernel_tables_check_fit(const KernelTables *kernel, const GArray *requests, GError **error);

void kernel_tables_resolve(const KernelTables *kernel, const GArray *requests, bool is_inferred,
                           const GuestSink *sink);
