#include "host/cli/destination.h"

#include "host/recording/error.h"

#include "host/cli/options.h"
#include <sys/stat.h>

bool destination_check_recording(const char *path, GError **error)
{
    if (!g_str_equal(path, "-"))
        return true;
    return options_refuse(error,
                          "a recording cannot go to standard output" HINT "name a file with -o");
}

bool destination_check_apart(const char *path, const char *input, GError **error)
{
    struct stat a, b;
    if (stat(path, &a) < 0 || stat(input, &b) < 0 || a.st_dev != b.st_dev || a.st_ino != b.st_ino)
        return true;
    return options_refuse(
        error, "%s is both the input and the output" HINT "name another file with -o", path);
}
