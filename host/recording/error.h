// A message names the thing and the cause. After HINT comes the way out, shown on a line of its
// own:
//
//     g_set_error(error, RECORDING_ERROR, 0, "%s is empty" HINT "record it again", path);
#pragma once

#include <glib.h>

#define HINT "\nhint: "

#define RECORDING_ERROR (g_quark_from_static_string("virtprof-recording"))

enum {
    RECORDING_ERROR_FAILED,
    RECORDING_ERROR_FOREIGN, // the file is of some other kind
};
