// The errors of this folder. A failed system call is reported as a G_FILE_ERROR instead.
#pragma once

#include "base/hint.h"

#include <glib.h>

#define MAPPING_ERROR (g_quark_from_static_string("virtprof-mapping"))
