// Gives interpreted functions their rows, and their places among a sample's native frames. It
// belongs to the resolver's thread.
#pragma once

#include "host/recording/writer.h"
#include "symbols/unwinder.h"

typedef struct InterpretedFrames InterpretedFrames;

InterpretedFrames *interpreted_frames_new(Writer *writer);
void interpreted_frames_free(InterpretedFrames *frames);

typedef struct {
    RowId interpreted; // a row of `frame`; 0 for a native one
    size_t native;     // its index
} MixedFrame;

// The whole user stack, innermost first. Each native frame that runs interpreted ones gives way to
// them. ITEMS are those of interpreted_stack.h. IS_CUT tells whether outer frames are missing.
GArray *interpreted_frames_mix(InterpretedFrames *frames, RowId tenant, GBytes *items,
                               const Unwound *native, bool *is_cut);

// What the `quality` view calls the samples that lack some of their interpreted frames.
#define INTERPRETED_STACKS_LOST "interpreted_stacks_lost"
