// Hears guests through their roots, on the guests' own threads, and posts what it learns to the
// main context: it starts the helper over ssh where there is one, and else reads the same files
// itself.
#pragma once

#include "guest/reading.h"
#include "host/resolve/guest/work.h"

typedef struct GuestMail GuestMail;

// Called on the main context, with a reading or else a descriptor of the helper's output to own.
typedef void GuestMailFunc(RowId tenant, const Reading *reading, int helper_fd, void *data);

GuestMail *guest_mail_new(GuestMailFunc *deliver, void *data);
void guest_mail_free(GuestMail *mail);

// A GuestWatchFunc, whose data is the mail.
void guest_mail_watch(RowId tenant, GuestRoot *root, void *data);

// While a guest's helper is heard, its files are left alone.
void guest_mail_set_heard(GuestMail *mail, RowId tenant, bool is_heard);
