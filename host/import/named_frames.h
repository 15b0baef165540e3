// The rows of frames that came with their names, as those of `perf script` do.
#pragma once

#include "host/import/trace.h"
#include "host/recording/writer.h"

typedef struct NamedFrames NamedFrames;

NamedFrames *named_frames_new(Writer *writer);
void named_frames_free(NamedFrames *frames);

// SPACE is a constant, such as "host-user".
RowId named_frames_get(NamedFrames *frames, const TraceFrame *frame, const char *space);
