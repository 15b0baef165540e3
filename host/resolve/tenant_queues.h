// Runs each tenant's jobs in a lane of its own, on other threads. One thread serves all the lanes
// while they are quick; whenever every thread is held up, by a hung file system or a hard file,
// another starts. So a tenant can delay only its own names.
#pragma once

#include "host/resolve/jobs.h"

#define KERNEL_LANE ((RowId)-1)

typedef struct Lanes Lanes;

Lanes *lanes_new(Naming *naming);
void lanes_free(Lanes *lanes);

// Ends the threads, with their children, and abandons those that are still busy.
void lanes_stop(Lanes *lanes);

// These take over the job, unless they fail because the lane is too far behind.
bool lanes_add_frame(Lanes *lanes, RowId tenant, FrameJob *job);
bool lanes_add_unwind(Lanes *lanes, RowId tenant, UnwindJob *job);

typedef struct {
    int64_t records_until_ns;
    int64_t epoch;
    bool is_naming_due;
} Turn;

// Starts a round in every lane that has work.
void lanes_start(Lanes *lanes, Turn turn);

// The same, and waits for the rounds. Returns how many lanes it gave up on.
unsigned lanes_run(Lanes *lanes, Turn turn);
