// The unwind rule at an offset in a file: from its tables, or else from the instructions there.
#pragma once

#include "symbols/elf_child/image.h"

void unwind_read_rules(Image *image, const uint64_t *offsets, size_t count, UnwindRule *rules);
