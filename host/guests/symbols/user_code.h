// Names user code in a guest: exactly where a request tells its file, else by inference from the
// maps of all processes.
#pragma once

#include "host/guests/access/files.h"
#include "host/guests/symbols/request.h"

typedef struct GuestUser GuestUser;

// It keeps some of the files that it fetches, so it is good for one boot.
GuestUser *guest_user_new(char **debug_dirs);
void guest_user_free(GuestUser *user);

// Resolves what it can. It reorders REQUESTS, and removes those that have a name or are about
// containers. The error tells of a file that has changed, if there is one; else of the first thing
// that failed.
bool guest_user_resolve(GuestUser *user, GuestFiles *files, GArray *requests, const GuestSink *sink,
                        GError **error);
