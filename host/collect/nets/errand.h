// A job that may block in the kernel, done on a thread of its own. A thread that waits for RTNL,
// the lock over the kernel's network settings, cannot be interrupted, so an errand may be given up.
#pragma once

#include <glib.h>
#include <stdbool.h>

typedef struct Errand Errand;

typedef struct {
    void (*work)(void *job);             // on the errand's thread
    void (*done)(void *job, void *data); // on the default main context's, unless it was given up
    GDestroyNotify free;                 // on either
} ErrandKind;

// It owns JOB, and frees itself after done().
Errand *errand_start(const ErrandKind *kind, void *job, void *data);

// Returns whether the work ended in time. If so, done() has been called.
bool errand_await(Errand *errand, int timeout_ms);

void errand_give_up(Errand *errand);
