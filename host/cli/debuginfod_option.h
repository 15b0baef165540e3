// --debuginfod, which every command that names code takes.
#pragma once

#include <glib.h>
#include <stdbool.h>

GOptionEntry debuginfod_option(bool is_live);
