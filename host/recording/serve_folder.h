// Reads all that `serve --dir` keeps as one recording. docs/fleet.md lists the files.
#pragma once

#include "host/recording/recording.h"

#define HISTORY_FOLDER "history"
#define SAVED_FOLDER "saved"

// Files that cannot be read are left out with a warning, unless none can.
Recording *serve_folder_open(const char *folder, GError **error);
