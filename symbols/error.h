// The errors of this folder.
#pragma once

#include "base/hint.h"

#include <glib.h>

#define SYMBOLS_ERROR (g_quark_from_static_string("virtprof-symbols"))

enum {
    SYMBOLS_ERROR_FAILED,
    SYMBOLS_ERROR_LIMIT,    // the input is past a limit of docs/limits.md
    SYMBOLS_ERROR_FOREIGN,  // the file is of some other kind
    SYMBOLS_ERROR_IS_ELF,   // an ELF file, where text was expected
    SYMBOLS_ERROR_MISMATCH, // the file has another build id than the code that ran
};
