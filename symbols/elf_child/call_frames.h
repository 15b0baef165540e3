// A file's call frame information, in .eh_frame or .debug_frame, as unwind rules.
#pragma once

#include "symbols/unwind_rule.h"

#include <gelf.h>

typedef struct CallFrames CallFrames;

// NULL if the file's code is not x86's.
CallFrames *call_frames_new(Elf *elf, bool reads_debug_frame);
void call_frames_free(CallFrames *frames);

int call_frames_word_bytes(const CallFrames *frames);

// False if no entry covers the address, which is one that the file was linked for.
bool call_frames_find(CallFrames *frames, uint64_t address, UnwindRule *rule);
