#include "host/children.h"

#include "host/guests/access/reader.h"
#include "host/import/readers.h"
#include "mapping/libvirt_child.h"
#include "symbols/elf_child/main_loop.h"
#include "symbols/protocol.h"

#include <glib.h>
#include <sys/prctl.h>
#include <unistd.h>

static const struct {
    const char *name;
    int argc;
    int (*main)(char **argv);
} children[] = {
    { ELF_CHILD_NAME, 1, elf_child_main },
    { LIBVIRT_CHILD_NAME, 2, libvirt_child_main },
    { READER_NAME, 2, reader_main },
    { TRACE_DAT_CHILD_NAME, 1, trace_dat_child_main },
};

void children_run_if_named(int argc, char **argv)
{
    for (size_t i = 0; i < G_N_ELEMENTS(children); i++) {
        if (argc == children[i].argc && g_str_equal(argv[0], children[i].name)) {
            prctl(PR_SET_NAME, children[i].name);
            _exit(children[i].main(argv));
        }
    }
}
