// stage SCRIPT RECORDING: tests/fixtures/stage.h for the tests that run the program.

#include "tests/fixtures/stage.h"

#include <glib.h>

int main(int argc, char **argv)
{
    g_autofree char *script = NULL;
    g_assert_cmpint(argc, ==, 3);
    g_assert_true(g_file_get_contents(argv[1], &script, NULL, NULL));
    stage_recording(argv[2], script);
    return 0;
}
