// The work of a guest's own thread: it reaches the guest's root, keeps track of its boots, and
// resolves its symbol requests. Whatever goes wrong there stays there, and is told once.
#pragma once

#include "host/guests/access/guest_root.h"
#include "host/guests/session_queue.h"

typedef struct {
    const GuestOptions *options; // may be NULL
    char **debug_dirs;
    bool is_live;    // the samples are being taken now
    bool is_endless; // names cannot wait for the end
    // Unless live: when the first sample was taken, as g_get_real_time() has it, or 0 if that is
    // not known. A guest that has booted since is not named.
    int64_t start_us;
    void (*show_progress)(const char *text); // may be NULL
} GuestNamesSettings;

// What all sessions share.
typedef struct {
    GuestNamesSettings settings;
    GuestSink sink;
    GAsyncQueue *permits; // a login or a naming takes one of these, and puts it back
    int borrowers;        // how many guests use symbols that do not say whose they are; atomic
} SessionContext;

// Returns once the queue has left GUEST_COLLECTING and the last results are given. Waits for the
// guest end when CANCEL_FD can be read.
void session_thread_run(SessionContext *context, RowId tenant, SessionQueue *queue, int cancel_fd);
