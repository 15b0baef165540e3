#include "symbols/program_sizes.h"

#include <bpf/bpf.h>
#include <unistd.h>

enum {
    MAX_FUNCTIONS = 256 // the kernel's limit for one program
};

static void add_program(GHashTable *sizes, int fd)
{
    uint64_t starts[MAX_FUNCTIONS] = { 0 };
    uint32_t lengths[MAX_FUNCTIONS] = { 0 };
    struct bpf_prog_info info = { .nr_jited_ksyms = MAX_FUNCTIONS,
                                  .jited_ksyms = (uintptr_t)starts,
                                  .nr_jited_func_lens = MAX_FUNCTIONS,
                                  .jited_func_lens = (uintptr_t)lengths };
    bpf_obj_get_info_by_fd(fd, &info, &(uint32_t){ sizeof info });
    for (int i = 0; i < MAX_FUNCTIONS && starts[i]; i++)
        g_hash_table_insert(sizes, GSIZE_TO_POINTER(starts[i]), GSIZE_TO_POINTER(lengths[i]));
}

GHashTable *program_sizes_read(void)
{
    GHashTable *sizes = g_hash_table_new(NULL, NULL);
    for (uint32_t id = 0; bpf_prog_get_next_id(id, &id) == 0;) {
        int fd = bpf_prog_get_fd_by_id(id);
        if (fd < 0)
            continue;
        add_program(sizes, fd);
        close(fd);
    }
    return sizes;
}
