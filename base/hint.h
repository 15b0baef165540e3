// A message names the thing and the cause. After HINT comes the way out, shown on a line of its
// own:
//
//     g_set_error(error, RECORDING_ERROR, 0, "%s is empty" HINT "record it again", path);
#pragma once

#define HINT "\nhint: "
