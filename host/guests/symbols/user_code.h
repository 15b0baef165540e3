// Names user code in a guest: exactly where a question tells its file, else by inference from the
// maps of all processes.
#pragma once

#include "host/guests/access/files.h"
#include "host/guests/symbols/request.h"

typedef struct GuestUser GuestUser;

// It keeps some of the files that it fetches, so it is good for one boot.
GuestUser *guest_user_new(char **debug_dirs);
void guest_user_free(GuestUser *user);

// Answers what it can. It reorders QUESTIONS, and removes those that have a name. The error tells
// of a file that has changed, if there is one; else of the first thing that failed.
bool guest_user_answer(GuestUser *user, GuestFiles *files, GArray *questions, const GuestSink *sink,
                       GError **error);
