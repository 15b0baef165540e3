// Each test program is its own child, as virtprof is. A fuzzer's main() is not ours to change.
#include "host/children.h"

__attribute__((constructor)) static void run_child_if_named(int argc, char **argv)
{
    children_run_if_named(argc, argv);
}
