// Makes the rows of a guest's stack.
#pragma once

#include "host/collect/sampler/sample.h"
#include "host/collect/source.h"
#include "host/guests/memory/stacks.h"

// A stack of one frame, for where nothing more is known.
RowId guest_frames_of_address(const Collection *collection, RowId tenant, uint64_t address);

// Sets the sample's stack, and the container of its process.
void guest_frames_write(const Collection *collection, Sample *sample, const GuestStack *stack);
