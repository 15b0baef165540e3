// The errors of this folder.
#pragma once

#include "base/hint.h"

#include <glib.h>

#define RECORDING_ERROR (g_quark_from_static_string("virtprof-recording"))

enum {
    RECORDING_ERROR_FAILED,
    RECORDING_ERROR_FOREIGN,   // the file is of some other kind
    RECORDING_ERROR_UNWRITTEN, // a copy or a temporary table could not be written; the file is
                               // sound
};

// Ends a loop that stops both at its end and at a fault: FAULT, if there was one, moves to ERROR.
static inline gboolean ended_without(GError *fault, GError **error)
{
    if (fault)
        g_propagate_error(error, fault);
    return !fault;
}
