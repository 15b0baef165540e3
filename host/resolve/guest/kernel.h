// The symbols of one boot of a guest's kernel.
#pragma once

#include "host/resolve/guest/files.h"
#include "host/resolve/guest/question.h"
#include "host/resolve/guest_options.h"

typedef struct GuestKernel GuestKernel;

// From proc/kallsyms and proc/modules in FILES, or with no FILES from --guestkallsyms and
// --guestmodules. --guestvmlinux adds to either, or stands alone.
GuestKernel *guest_kernel_read(GuestFiles *files, const GuestOptions *options, GError **error);
GuestKernel *guest_kernel_parse(GBytes *kallsyms, GError **error);
void guest_kernel_free(GuestKernel *kernel);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(GuestKernel, guest_kernel_free)

// Whether the guest's modules have changed since, in a way that matters to these questions.
bool guest_kernel_is_stale(const GuestKernel *kernel, GuestFiles *files, const GArray *questions);

// For symbols that may be another guest's or another boot's: it fails if most of the questions miss
// the kernel's text, which KASLR moves at each boot.
bool guest_kernel_check_fit(const GuestKernel *kernel, const GArray *questions, GError **error);

void guest_kernel_answer(const GuestKernel *kernel, const GArray *questions, bool is_inferred,
                         const GuestSink *sink);
