#include "host/children.h"

#include "host/guests/access/reader.h"
#include "host/import/readers.h"
#include "mapping/libvirt_child.h"
#include "symbols/debuginfod.h"
#include "symbols/elf_child/main_loop.h"
#include "symbols/protocol.h"

#include <glib.h>
#include <sched.h>
#include <sys/prctl.h>
#include <unistd.h>

static const struct {
    const char *name;
    int argc;
    int (*main)(char **argv);
} children[] = {
    { DEBUGINFOD_CHILD_NAME, 3, debuginfod_child_main }, { ELF_CHILD_NAME, 1, elf_child_main },
    { LIBVIRT_CHILD_NAME, 2, libvirt_child_main },       { READER_NAME, 2, reader_main },
    { TRACE_DAT_CHILD_NAME, 1, trace_dat_child_main },
};

// A child runs other people's code, or works on a tenant's files, so it may spin. libvirt's event
// loop does while it waits for another thread, which under SCHED_FIFO would never get the CPU.
static void leave_real_time(void)
{
    int policy = sched_getscheduler(0);
    if (policy == SCHED_FIFO || policy == SCHED_RR)
        sched_setscheduler(0, SCHED_OTHER, &(struct sched_param){ 0 });
}

void children_run_if_named(int argc, char **argv)
{
    for (size_t i = 0; i < G_N_ELEMENTS(children); i++) {
        if (argc == children[i].argc && g_str_equal(argv[0], children[i].name)) {
            prctl(PR_SET_NAME, children[i].name);
            leave_real_time();
            _exit(children[i].main(argv));
        }
    }
}
