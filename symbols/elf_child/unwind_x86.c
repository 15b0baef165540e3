#include "symbols/elf_child/unwind_x86.h"

#include "symbols/elf_child/image.h"
#include "symbols/protocol.h"
#include "symbols/symbolizer.h"

#include <elfutils/libdwfl.h>
#include <unistd.h>

enum {
    ANY_THREAD = 1
};

typedef struct {
    UserState state;
    bool has_run_out; // of copied stack
    uint64_t chain[MAX_UNWOUND_FRAMES];
    size_t depth;
} Walk;

static pid_t next_thread(Dwfl *dwfl G_GNUC_UNUSED, void *walk, void **thread)
{
    bool is_first = !*thread;
    *thread = walk;
    return is_first ? ANY_THREAD : 0;
}

static bool read_memory(Dwfl *dwfl G_GNUC_UNUSED, Dwarf_Addr address, Dwarf_Word *word, void *data)
{
    Walk *walk = data;
    uint64_t offset = address - walk->state.registers[USER_SP];
    if (offset < walk->state.stack_size && walk->state.stack_size - offset >= sizeof *word) {
        memcpy(word, (const char *)walk->state.stack + offset, sizeof *word);
        return true;
    }
    // In an epilogue, the rules still find popped registers below the stack pointer.
    walk->has_run_out |= address >= walk->state.registers[USER_SP];
    return false;
}

static bool set_registers(Dwfl_Thread *thread, void *walk)
{
    return dwfl_thread_state_registers(thread, 0, USER_REGISTERS, ((Walk *)walk)->state.registers);
}

static int add_frame(Dwfl_Frame *frame, void *data)
{
    Walk *walk = data;
    Dwarf_Addr address;
    bool is_interrupted;
    if (walk->depth == MAX_UNWOUND_FRAMES || !dwfl_frame_pc(frame, &address, &is_interrupted))
        return DWARF_CB_ABORT;
    // Past the first, addresses are taken to follow a call. One that a signal left does not.
    bool is_first = walk->depth == 0;
    walk->chain[walk->depth++] = address + (is_interrupted && !is_first);
    return DWARF_CB_OK;
}

static int find_no_debug_file(Dwfl_Module *module G_GNUC_UNUSED, void **data G_GNUC_UNUSED,
                              const char *name G_GNUC_UNUSED, Dwarf_Addr base G_GNUC_UNUSED,
                              const char *path G_GNUC_UNUSED, const char *link G_GNUC_UNUSED,
                              GElf_Word crc G_GNUC_UNUSED, char **found G_GNUC_UNUSED)
{
    return -1;
}

// How far the file lies from the addresses that it was linked for.
static bool find_bias(const MappedFile *file, uint64_t *bias)
{
    const Image *image = image_open(file->fd, NULL);
    GElf_Ehdr header;
    if (!image || !gelf_getehdr(image->elf, &header) || header.e_machine != EM_X86_64)
        return false;
    GElf_Phdr segment;
    for (int i = 0; gelf_getphdr(image->elf, i, &segment); i++) {
        if (segment.p_type == PT_LOAD && (segment.p_flags & PF_X) &&
            segment.p_offset < file->file_offset + file->size &&
            file->file_offset < segment.p_offset + segment.p_filesz) {
            *bias = file->start - file->file_offset + segment.p_offset - segment.p_vaddr;
            return true;
        }
    }
    return false;
}

static void report_files(Dwfl *dwfl, GVariant *mappings, const int *fds, size_t fd_count)
{
    for (size_t i = 0; i < MIN(fd_count, g_variant_n_children(mappings)); i++) {
        MappedFile file = { .fd = fds[i] };
        g_variant_get_child(mappings, i, "(ttt)", &file.start, &file.size, &file.file_offset);
        uint64_t bias;
        if (!find_bias(&file, &bias))
            continue;
        // Under one name, a file with several mappings would be refused as overlapping itself.
        g_autofree char *name = g_strdup_printf("%zu", i);
        int fd = dup(file.fd);
        if (fd >= 0 && !dwfl_report_elf(dwfl, name, name, fd, bias, true))
            close(fd);
    }
    dwfl_report_end(dwfl, NULL, NULL);
}

static GVariant *unwind_sample(Dwfl *dwfl, Walk *walk, GVariant *sample)
{
    g_autoptr(GVariant) registers = g_variant_get_child_value(sample, 0);
    g_autoptr(GVariant) stack = g_variant_get_child_value(sample, 1);
    *walk = (Walk){ .state = { .stack = g_variant_get_data(stack),
                               .stack_size = g_variant_get_size(stack) } };
    bool is_whole = false;
    if (g_variant_get_size(registers) == sizeof walk->state.registers) {
        g_variant_store(registers, walk->state.registers);
        is_whole =
            dwfl_getthread_frames(dwfl, ANY_THREAD, add_frame, walk) == 0 && !walk->has_run_out;
    }
    return g_variant_new("(b@at)", is_whole,
                         g_variant_new_fixed_array(G_VARIANT_TYPE_UINT64, walk->chain, walk->depth,
                                                   sizeof *walk->chain));
}

GVariant *unwind_reply(GVariant *request, const int *fds, size_t fd_count)
{
    static const Dwfl_Callbacks file_callbacks = { .find_debuginfo = find_no_debug_file };
    static const Dwfl_Thread_Callbacks thread_callbacks = {
        .next_thread = next_thread,
        .memory_read = read_memory,
        .set_initial_registers = set_registers,
    };
    g_autoptr(GVariant) mappings = g_variant_get_child_value(request, 0);
    g_autoptr(GVariant) samples = g_variant_get_child_value(request, 1);
    GVariantBuilder reply;
    g_variant_builder_init(&reply, G_VARIANT_TYPE(UNWIND_REPLY));

    Walk walk;
    Dwfl *dwfl = dwfl_begin(&file_callbacks);
    report_files(dwfl, mappings, fds, fd_count);
    bool is_ready = dwfl_attach_state(dwfl, NULL, ANY_THREAD, &thread_callbacks, &walk);
    for (size_t i = 0; is_ready && i < g_variant_n_children(samples); i++) {
        g_autoptr(GVariant) sample = g_variant_get_child_value(samples, i);
        g_variant_builder_add_value(&reply, unwind_sample(dwfl, &walk, sample));
    }
    dwfl_end(dwfl);
    return g_variant_builder_end(&reply);
}
