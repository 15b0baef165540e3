// Names the reasons for VM exits, with one spelling whatever the source: the kernel's own, as in
// "EPT_VIOLATION" on Intel and "npf" on AMD. A code that has no name keeps its number, as in
// "0x3ff". Every name that these functions return is interned, and so lives for ever.
#pragma once

#include "host/ledger/state.h"

#include <glib.h>

struct tep_event;

// FORMAT is the kvm_exit event of the kernel that gave the reason, which knows its newest codes.
// With NULL, only the built-in tables are used.
const char *exit_name(ExitReason reason, struct tep_event *format);

// The same from the text after "reason " in a trace, such as "EXIT_NPF", "PF excp" or "hlt".
const char *exit_name_from_text(const char *text);

// Whether the guest left because it had nothing to do.
bool exit_name_is_halt(const char *name);
