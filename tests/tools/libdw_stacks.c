// libdw_stacks PERF_DATA: unwinds with libdw the stacks that `perf record --call-graph dwarf` has
// copied. For each it prints a verdict, and then its frames as FILE+OFFSET, innermost first. It
// shares no code with virtprof's unwinder, which the tests hold against it.
#include <elfutils/libdwfl.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>

#define UNUSED __attribute__((unused))

enum {
    MAX_MAPS = 1024,
    MAX_FRAMES = 512,
    MAX_RECORDS = 1 << 22,
    FIRST_TOOL_RECORD = 64,
    PERF_REGISTERS = 20,
    PERF_SP = 7,
};

typedef struct {
    struct perf_event_header header;
    uint32_t pid, tid;
    uint64_t start, size, offset, identity[4];
    char path[];
} Map;

typedef struct {
    const Map *maps[MAX_MAPS];
    int map_count;
    Dwfl *dwfl; // NULL until a sample needs it
} Process;

static Process *processes[1 << 22], *process;
static const uint64_t *registers;
static const char *stack;
static uint64_t sample_type, stack_size, frames[MAX_FRAMES];
static int depth;

static pid_t next_thread(Dwfl *dwfl, UNUSED void *data, void **thread)
{
    return *thread ? 0 : (*thread = dwfl, 1);
}

static bool read_memory(UNUSED Dwfl *dwfl, Dwarf_Addr address, Dwarf_Word *word, UNUSED void *data)
{
    uint64_t offset = address - registers[PERF_SP];
    if (offset < stack_size && stack_size - offset >= sizeof *word)
        return memcpy(word, stack + offset, sizeof *word);
    return false;
}

static bool set_registers(Dwfl_Thread *thread, UNUSED void *data)
{
    static const int places[] = { 0, 3, 2, 1, 4, 5, 6, 7, 12, 13, 14, 15, 16, 17, 18, 19, 8 };
    Dwarf_Word words[sizeof places / sizeof *places];
    for (size_t i = 0; i < sizeof words / sizeof *words; i++)
        words[i] = registers[places[i]];
    return dwfl_thread_state_registers(thread, 0, sizeof words / sizeof *words, words);
}

static int add_frame(Dwfl_Frame *frame, UNUSED void *data)
{
    bool is_exact;
    if (depth == MAX_FRAMES || !dwfl_frame_pc(frame, &frames[depth], &is_exact))
        return DWARF_CB_ABORT;
    frames[depth++] -= !is_exact;
    return DWARF_CB_OK;
}

static int open_code(const char *path)
{
    if (strcmp(path, "[vdso]") != 0)
        return open(path, O_RDONLY);
    const Elf64_Ehdr *vdso = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
    int fd = memfd_create("vdso", 0);
    return write(fd, vdso, vdso->e_shoff + vdso->e_shnum * sizeof(Elf64_Shdr)) > 0 ? fd : -1;
}

static void report(const Map *map)
{
    int fd = open_code(map->path);
    Elf *elf = elf_begin(fd, ELF_C_READ_MMAP, NULL);
    GElf_Phdr segment;
    bool is_taken = false;
    for (int i = 0; !is_taken && gelf_getphdr(elf, i, &segment); i++) {
        if (segment.p_type == PT_LOAD && segment.p_flags & PF_X)
            is_taken = dwfl_report_elf(
                process->dwfl, map->path, map->path, fd,
                map->start - map->offset + segment.p_offset - segment.p_vaddr, true);
    }
    elf_end(elf);
    if (!is_taken)
        close(fd);
}

static int find_no_debug_file(UNUSED Dwfl_Module *module, UNUSED void **data,
                              UNUSED const char *name, UNUSED Dwarf_Addr base,
                              UNUSED const char *path, UNUSED const char *link,
                              UNUSED GElf_Word crc, UNUSED char **found)
{
    return -1;
}

static void prepare(void)
{
    static const Dwfl_Callbacks files = { .find_debuginfo = find_no_debug_file };
    static const Dwfl_Thread_Callbacks threads = { next_thread, NULL, read_memory, set_registers };
    process->dwfl = dwfl_begin(&files);
    for (int i = 0; i < process->map_count; i++) {
        bool is_again = false;
        for (int j = 0; j < i; j++)
            is_again |= strcmp(process->maps[i]->path, process->maps[j]->path) == 0;
        if (!is_again)
            report(process->maps[i]);
    }
    dwfl_report_end(process->dwfl, NULL, NULL);
    dwfl_attach_state(process->dwfl, NULL, 1, &threads, NULL);
}

static void print_frame(uint64_t address)
{
    for (int i = process->map_count; i-- > 0;) {
        const Map *map = process->maps[i];
        if (address - map->start < map->size && strcmp(map->path, "//anon") != 0) {
            printf(" %s+%lu", basename(map->path), address - map->start + map->offset);
            return;
        }
    }
    printf(" ?");
}

// The caller frees it. NULL if no table covers the address.
static Dwarf_Frame *find_row(uint64_t address)
{
    Dwarf_Addr bias;
    Dwarf_CFI *table = dwfl_module_eh_cfi(dwfl_addrmodule(process->dwfl, address), &bias);
    Dwarf_Frame *row;
    return table && dwarf_cfi_addrframe(table, address - bias, &row) == 0 ? row : NULL;
}

// libdw also ends without an error where it cannot read a register. And with no table it follows
// the frame pointer, which skips the caller if the sampled function has not made its frame.
static const char *judge(void)
{
    Dwarf_Frame *first = depth ? find_row(frames[0]) : NULL;
    Dwarf_Frame *last = depth ? find_row(frames[depth - 1]) : NULL;
    Dwarf_Op room[3], *ops;
    size_t count = 1;
    if (last)
        dwarf_frame_register(last, dwarf_frame_info(last, NULL, NULL, NULL), room, &ops, &count);
    const char *verdict = count ? "cut" : first ? "whole" : "guessed";
    free(first);
    free(last);
    return verdict;
}

// WORDS begin with the call chain.
static void unwind(const uint64_t *words)
{
    words += 1 + *words;
    if (*words++ != PERF_SAMPLE_REGS_ABI_64)
        return;
    registers = words;
    words += PERF_REGISTERS;
    stack = (const char *)(words + 1);
    stack_size = *words ? words[1 + *words / sizeof *words] : 0;
    if (!process->dwfl)
        prepare();
    depth = 0;
    dwfl_getthread_frames(process->dwfl, 1, add_frame, NULL);
    fputs(judge(), stdout);
    for (int i = 0; i < depth; i++)
        print_frame(frames[i]);
    putchar('\n');
}

static Process *find_process(uint32_t pid)
{
    return processes[pid] = processes[pid] ?: calloc(1, sizeof(Process));
}

static void change_process(uint32_t pid)
{
    process = find_process(pid);
    dwfl_end(process->dwfl);
    process->dwfl = NULL;
}

static uint64_t time_of(const struct perf_event_header *record)
{
    const uint64_t *words = (const uint64_t *)record;
    int after = __builtin_popcountll(sample_type & (PERF_SAMPLE_ID | PERF_SAMPLE_CPU));
    return words[record->type == PERF_RECORD_SAMPLE ? 3 : record->size / 8 - 1 - after];
}

static int compare_records(const void *left, const void *right)
{
    const void *a = *(void *const *)left, *b = *(void *const *)right;
    return (time_of(a) != time_of(b) ? time_of(a) < time_of(b) : a < b) ? -1 : 1;
}

static void take_record(const struct perf_event_header *record)
{
    uint64_t before_chain = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR |
                            PERF_SAMPLE_ID | PERF_SAMPLE_CPU | PERF_SAMPLE_PERIOD;
    const uint32_t *ids = (const uint32_t *)(record + 1);
    if (record->type == PERF_RECORD_SAMPLE) {
        process = find_process(ids[2]);
        unwind((const uint64_t *)ids + __builtin_popcountll(sample_type & before_chain));
    } else if (record->type == PERF_RECORD_MMAP2 && (int)ids[0] > 0) {
        change_process(ids[0]);
        if (process->map_count < MAX_MAPS)
            process->maps[process->map_count++] = (const Map *)record;
    } else if (record->type == PERF_RECORD_COMM && record->misc & PERF_RECORD_MISC_COMM_EXEC) {
        change_process(ids[0]);
        process->map_count = 0;
    } else if (record->type == PERF_RECORD_FORK && ids[0] != ids[1]) {
        change_process(ids[0]);
        *process = *find_process(ids[1]);
        process->dwfl = NULL;
    } else if (record->type == PERF_RECORD_EXIT) {
        change_process(ids[0]);
    }
}

int main(int argc, char **argv)
{
    int fd = open(argv[argc - 1], O_RDONLY);
    const char *file = mmap(NULL, (size_t)lseek(fd, 0, SEEK_END), PROT_READ, MAP_PRIVATE, fd, 0);
    if (file == MAP_FAILED)
        return EXIT_FAILURE;
    const struct {
        uint64_t magic, size, attr_size, attrs, attrs_size, data, data_size;
    } *header = (const void *)file;
    sample_type = ((const struct perf_event_attr *)(file + header->attrs))->sample_type;
    static const void *records[MAX_RECORDS];
    size_t count = 0;
    for (uint64_t at = 0; at < header->data_size && count < MAX_RECORDS;) {
        const struct perf_event_header *record = (const void *)(file + header->data + at);
        if (record->type < FIRST_TOOL_RECORD)
            records[count++] = record;
        at += record->size;
    }
    qsort(records, count, sizeof *records, compare_records);
    elf_version(EV_CURRENT);
    for (size_t i = 0; i < count; i++)
        take_record(records[i]);
    return EXIT_SUCCESS;
}
