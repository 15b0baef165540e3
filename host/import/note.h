// The one warning that says what an imported file leaves unknown, and what to do about it.
#pragma once

#include <glib.h>

typedef struct ImportNote ImportNote;

ImportNote *import_note_new(void);
void import_note_free(ImportNote *note);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ImportNote, import_note_free)

// Adds a clause about the file, as in "covers only some CPUs".
void import_note_say(ImportNote *note, const char *format, ...) G_GNUC_PRINTF(2, 3);

// Adds to the list of what it lacks.
void import_note_lack(ImportNote *note, const char *what);

// These two make the hint: options for `perf record`, and anything else to try.
void import_note_add_options(ImportNote *note, const char *options);
void import_note_advise(ImportNote *note, const char *advice);

// NULL if there is nothing to say.
char *import_note_text(const ImportNote *note);
