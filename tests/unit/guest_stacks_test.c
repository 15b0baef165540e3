// The stacks are laid out by hand, for the functions that guest_code.c describes.
#include "host/guests/memory/call_sites.h"
#include "host/guests/memory/kernel_stack.h"
#include "host/guests/memory/unwind_file.h"
#include "tests/fixtures/guest_image.h"

#include <elf.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define TOP (IMAGE_TASK_STACK + GUEST_STACK_BYTES - PT_REGS_BYTES) // of the frames
#define IRQ_TOP (IMAGE_IRQ_STACK + GUEST_STACK_BYTES - 8)
#define LEAF (IMAGE_TEXT + IN_LEAF + 1)
#define READ_SP (TOP - 32) // as vfs_read calls

typedef struct {
    GuestImage *image;
    GuestStack stack;
} Guest;

// After the call at this place in the kernel's text.
static void put_return(const Guest *guest, uint64_t slot, uint64_t call)
{
    guest_image_poke(guest->image, slot, IMAGE_TEXT + call + 5);
}

static void set_up(Guest *guest, const void *options)
{
    guest->image = guest_image_new(options ? *(const ImageOptions *)options : (ImageOptions){ 0 });
    put_return(guest, TOP - 8, IN_ENTRY + 0x10);
    put_return(guest, READ_SP - 8, IN_READ + 0x10);
}

static void tear_down(Guest *guest, G_GNUC_UNUSED const void *options)
{
    guest_stack_clear(&guest->stack);
    guest_image_free(guest->image);
}

static GuestKernel *find_kernel(const GuestMemory *memory)
{
    g_autoptr(GArray) candidates = guest_kernel_search(memory, NULL);
    g_assert_nonnull(candidates);
    return guest_kernel_ref(g_array_index(candidates, GuestCandidate, 0).kernel);
}

static const GuestFrame *sample(Guest *guest, GuestRegisters at)
{
    g_autoptr(GuestMemory) memory = guest_image_open(guest->image);
    GuestKernel *kernel = find_kernel(memory);
    guest_stack_clear(&guest->stack);
    guest->stack = guest_image_sample(memory, kernel, at);
    guest_kernel_unref(kernel);
    return (const GuestFrame *)guest->stack.frames->data;
}

// EXPECTED has the last three digits of each frame in the kernel, or a dash for a gap. The user's
// frames must follow, whatever the kernel's are.
static void expect(Guest *guest, GuestRegisters at, const char *expected)
{
    g_autoptr(GString) text = g_string_new(NULL);
    const GuestFrame *frame = sample(guest, at);
    for (; frame->is_kernel; frame++)
        g_string_append_printf(text, frame->address ? " %03x" : " -", (int)(frame->address % 4096));
    g_assert_cmpstr(text->str + 1, ==, expected);
    g_assert_cmphex(frame->address, ==, IMAGE_IP);
}

// The same with a stack pointer, as on AMD, and without.
static void expect_of_both(Guest *guest, GuestRegisters at, const char *expected)
{
    expect(guest, at, expected);
    expect(guest, (GuestRegisters){ at.ip, at.bp }, expected);
}

static void test_system_call(Guest *guest, G_GNUC_UNUSED const void *options)
{
    expect_of_both(guest, (GuestRegisters){ LEAF, 0, READ_SP - 8 }, "101 314 514");

    put_return(guest, READ_SP - 8, IN_READ + 0x30);
    expect_of_both(guest, (GuestRegisters){ LEAF, 0, READ_SP - 8 }, "101 334 514");

    put_return(guest, READ_SP - 8, IN_READ + 0x20);
    put_return(guest, READ_SP - 64, IN_FRAMED + 0x10);
    expect_of_both(guest, (GuestRegisters){ LEAF, READ_SP - 16, READ_SP - 64 }, "101 214 324 514");
}

// vfs_read is stopped at its first instruction, which is not to be taken for a return address.
static void test_interrupt(Guest *guest, G_GNUC_UNUSED const void *options)
{
    uint64_t saved = READ_SP - PT_REGS_BYTES;
    guest_image_poke(guest->image, saved + PT_REGS_IP, IMAGE_TEXT + IN_READ);
    guest_image_poke(guest->image, saved + PT_REGS_CS, 0x10);
    guest_image_poke(guest->image, saved + PT_REGS_SP, READ_SP);
    guest_image_poke(guest->image, saved + PT_REGS_SS, 0x18);
    put_return(guest, saved - 8, IN_ENTRY + 0x20);
    guest_image_poke(guest->image, IRQ_TOP, saved - 8);
    put_return(guest, IRQ_TOP - 8, IN_SYSVEC + 0x10);
    guest_image_put(guest->image, guest->image->irq_stack_in_use, 1);
    expect_of_both(guest, (GuestRegisters){ LEAF, 0, IRQ_TOP - 8 }, "101 614 524 300 514");
}

static void test_kernel_thread(Guest *guest, G_GNUC_UNUSED const void *options)
{
    put_return(guest, TOP - 8, IN_FORK);
    expect_of_both(guest, (GuestRegisters){ LEAF, 0, READ_SP - 8 }, "101 314 704");
}

static void test_module_and_bpf(Guest *guest, G_GNUC_UNUSED const void *options)
{
    put_return(guest, READ_SP - 8, IN_READ + 0x40);
    guest_image_poke(guest->image, READ_SP - 24, IMAGE_MODULE_TEXT + 0x21);
    expect(guest, (GuestRegisters){ IMAGE_BPF_TEXT + 9, READ_SP - 32, READ_SP - 80 },
           "009 020 344 514");

    guest_image_poke(guest->image, TOP - 8, 0);
    expect(guest, (GuestRegisters){ IMAGE_BPF_TEXT + 9, READ_SP - 32, READ_SP - 80 }, "009 -");
}

static void test_frame_pointers(Guest *guest, G_GNUC_UNUSED const void *options)
{
    uint64_t saved = READ_SP - PT_REGS_BYTES;
    guest_image_poke(guest->image, saved + PT_REGS_IP, IMAGE_TEXT + IN_READ + 8);
    guest_image_poke(guest->image, saved + PT_REGS_SP, READ_SP);
    guest_image_poke(guest->image, saved + PT_REGS_BP, TOP - 16);
    put_return(guest, saved - 8, IN_ENTRY + 0x20);
    guest_image_poke(guest->image, saved - 16, saved | 1);
    expect_of_both(guest, (GuestRegisters){ LEAF, saved - 16, saved - 32 }, "101 524 308 514");
}

// Each return address would do by ORC alone.
static void test_stale_frames(Guest *guest, G_GNUC_UNUSED const void *options)
{
    put_return(guest, READ_SP - 64, IN_FRAMED + 0x10);
    expect(guest, (GuestRegisters){ LEAF, READ_SP - 16 }, "101 314 514");

    put_return(guest, READ_SP - 8, IN_READ + 0x40);
    put_return(guest, READ_SP - 40, IN_READ + 0x10);
    expect(guest, (GuestRegisters){ LEAF, READ_SP - 16 }, "101 - 344 514");

    guest_image_poke(guest->image, READ_SP - 40, 0);
    guest_image_poke(guest->image, READ_SP - 64, 0);
    expect(guest, (GuestRegisters){ LEAF, READ_SP - 16 }, "101 -");
}

static void test_data_is_no_frame(Guest *guest, G_GNUC_UNUSED const void *options)
{
    const uint64_t secrets[] = { 0x6f77737361705f79, guest_image_pointer(0x2008), IMAGE_CALLER, 1 };
    for (size_t i = 0; i < G_N_ELEMENTS(secrets); i++) {
        guest_image_poke(guest->image, TOP - 8, secrets[i]);
        expect(guest, (GuestRegisters){ LEAF, 0, READ_SP - 8 }, "101 314 -");
    }
}

// These registers say that the code which saved them was interrupted, with the same stack.
static GuestRegisters forge_endless_stack(const Guest *guest)
{
    uint64_t saved = TOP - 1024;
    guest_image_poke(guest->image, saved + PT_REGS_IP, IMAGE_TEXT + IN_ENTRY);
    guest_image_poke(guest->image, saved + PT_REGS_SP, saved);
    return (GuestRegisters){ IMAGE_TEXT + IN_ENTRY, 0, saved };
}

static void test_forged_orc(Guest *guest, G_GNUC_UNUSED const void *options)
{
    int16_t *of_read = guest_image_at(guest->image, guest->image->orc_entries + 4ULL * 6);
    const int16_t offsets[] = { 0, -8, INT16_MAX, INT16_MIN };
    for (size_t i = 0; i < G_N_ELEMENTS(offsets); i++) {
        *of_read = offsets[i];
        expect(guest, (GuestRegisters){ LEAF, 0, READ_SP - 8 }, "101 314 -");
    }

    const GuestFrame *frames = sample(guest, forge_endless_stack(guest));
    g_assert_true(frames[MAX_KERNEL_FRAMES].is_kernel && !frames[MAX_KERNEL_FRAMES].address);
    g_assert_false(frames[MAX_KERNEL_FRAMES + 1].is_kernel);
}

static GuestWalk *take_walk(const GuestMemory *memory, const GuestKernel *kernel, GuestRegisters at)
{
    const GuestCpu *cpu = &g_array_index(kernel->cpus, GuestCpu, 0);
    GuestWalk *walk = g_new(GuestWalk, 1);
    g_assert_true(guest_walk(memory, &kernel->layout, cpu->current, at, walk));
    guest_copy_stacks(memory, &kernel->layout, cpu, GUEST_STACK_BYTES, walk);
    return walk;
}

// Adds the stacks of a full backlog to HELD, and returns the bytes of their frames.
static size_t find_backlog(const GuestMemory *memory, const GuestKernel *kernel, GuestWalk *walk,
                           GArray *held)
{
    static GuestSample samples[16384], *backlog[G_N_ELEMENTS(samples)];
    for (size_t i = 0; i < G_N_ELEMENTS(samples); i++) {
        samples[i] = (GuestSample){ walk };
        backlog[i] = &samples[i];
    }
    g_autoptr(GuestStacks) stacks = guest_stacks_new(kernel);
    guest_stacks_renew(stacks);
    guest_stacks_find(stacks, memory, NULL, backlog, G_N_ELEMENTS(samples));
    size_t bytes = 0;
    for (size_t i = 0; i < G_N_ELEMENTS(samples) && samples[i].stack.frames; i++) {
        bytes += samples[i].stack.frames->len * sizeof(GuestFrame);
        g_array_append_val(held, samples[i].stack);
    }
    return bytes;
}

static void test_frames_are_bounded(Guest *guest, G_GNUC_UNUSED const void *options)
{
    g_autoptr(GuestMemory) memory = guest_image_open(guest->image);
    GuestKernel *kernel = find_kernel(memory);
    g_autofree GuestWalk *walk = take_walk(memory, kernel, forge_endless_stack(guest));
    g_autoptr(GArray) held = g_array_new(false, false, sizeof(GuestStack));
    g_array_set_clear_func(held, (GDestroyNotify)guest_stack_clear);
    size_t of_one = find_backlog(memory, kernel, walk, held), of_all = of_one;
    g_assert_cmpuint(of_one, >, 16 << 20);
    g_assert_cmpuint(of_one, <, 32 << 20);
    for (int guests = 1; guests < 5; guests++)
        of_all += find_backlog(memory, kernel, walk, held);
    g_assert_cmpuint(of_all, <, 64 << 20);

    g_array_set_size(held, 0);
    g_assert_cmpuint(find_backlog(memory, kernel, walk, held), ==, of_one);
    guest_kernel_unref(kernel);
}

static unsigned count_steps_of_first_call(const Guest *guest)
{
    g_autoptr(GuestMemory) memory = guest_image_open(guest->image);
    GuestKernel *kernel = find_kernel(memory);
    KernelReader reader = { memory, kernel, 99 };
    CallSites *sites = call_sites_new(&reader);
    call_sites_judge(sites, &reader, IMAGE_TEXT + 5, LEAF);
    call_sites_free(sites);
    guest_kernel_unref(kernel);
    return 99 - reader.steps_left;
}

// The last symbol of the text passes for a function of four pages.
static void test_jumps_take_steps(Guest *guest, G_GNUC_UNUSED const void *options)
{
    uint8_t *text = guest_image_at(guest->image, guest->image->text);
    memcpy(text, (uint8_t[]){ 0xe8, 0xfb, 0x07 }, 3); // a call of 0x800
    unsigned plain = count_steps_of_first_call(guest);
    g_assert_cmpuint(plain, >, 4);
    memset(text + 0x800, 0xeb, 0x800);
    g_assert_cmpuint(count_steps_of_first_call(guest), >=, plain + 8);
}

static void test_unknown_orc(Guest *guest, G_GNUC_UNUSED const void *options)
{
    uint8_t *of_schedule = guest_image_at(guest->image, guest->image->orc_entries + 2ULL * 6);
    of_schedule[4] = 7;
    expect_of_both(guest, (GuestRegisters){ LEAF, 0, READ_SP - 8 }, "101 -");
}

// The guest chooses how deep its stack is, and the last of the ring is for everybody's samples.
static void test_full_ring(Guest *guest, G_GNUC_UNUSED const void *options)
{
    g_autoptr(GuestMemory) memory = guest_image_open(guest->image);
    GuestKernel *kernel = find_kernel(memory);
    const GuestCpu *cpu = &g_array_index(kernel->cpus, GuestCpu, 0);
    g_autofree GuestWalk *walk = g_new(GuestWalk, 1);
    GuestRegisters at = { LEAF, 0, IMAGE_TASK_STACK };
    g_assert_true(guest_walk(memory, &kernel->layout, cpu->current, at, walk));
    guest_copy_stacks(memory, &kernel->layout, cpu, 0, walk);
    g_assert_cmpuint(walk->copied, ==, 0);
    guest_copy_stacks(memory, &kernel->layout, cpu, 1, walk);
    g_assert_cmpuint(walk->copied, >=, GUEST_STACK_BYTES);
    guest_kernel_unref(kernel);
}

static void test_container(Guest *guest, G_GNUC_UNUSED const void *options)
{
    static const GuestRegisters in_app = { IMAGE_IP, IMAGE_BP };
    GuestImage *image = guest->image;
    g_autofree char *id = g_strnfill(64, 'c'), *scope = g_strdup_printf("docker-%s.scope", id);
    guest_image_contain(image, (const char *[]){ "system.slice", scope, "worker", NULL });
    const GuestFrame *frame = sample(guest, in_app);
    g_assert_cmpstr(guest->stack.container_id, ==, id);
    g_assert_cmpstr(frame->place.path, ==, "/bin/app");
    g_assert_true(frame->place.is_in_own_root);

    // As overlayfs has it, from Linux 6.7.
    memcpy(guest_image_at(image, image->file + guest_image_offset(FIELD_BACKING_PATH)),
           guest_image_at(image, image->file + guest_image_offset(FIELD_FILE_PATH)), 16);
    guest_image_set(image, image->file + 8, FIELD_FILE_PATH, 0);
    guest_image_contain(image, (const char *[]){ "system.slice", "cron.service", NULL });
    g_assert_cmpstr(sample(guest, in_app)->place.path, ==, "/bin/app");
    g_assert_null(guest->stack.container_id);
}

// Each of the other processes has its mappings read, until the second's steps are used up.
static void test_container_in_a_busy_guest(Guest *guest, G_GNUC_UNUSED const void *options)
{
    guest_image_contain(guest->image, (const char *[]){ "lxc", "web", NULL });
    g_autoptr(GuestMemory) memory = guest_image_open(guest->image);
    GuestKernel *kernel = find_kernel(memory);
    g_autofree GuestWalk *walk = take_walk(memory, kernel, (GuestRegisters){ IMAGE_IP });
    GuestStacks *stacks = guest_stacks_new(kernel);
    guest_stacks_renew(stacks);
    for (bool has_file = true; has_file; walk->name[1]++) {
        GuestSample sample = { walk };
        guest_stacks_find(stacks, memory, NULL, &(GuestSample *){ &sample }, 1);
        g_assert_cmpstr(sample.stack.container_id, ==, "web");
        has_file = g_array_index(sample.stack.frames, GuestFrame, 0).place.path;
        guest_stack_clear(&sample.stack);
    }
    guest_stacks_free(stacks);
    guest_kernel_unref(kernel);
}

// Its six pages are the headers, code, more code, constants, and then the tables.
static void test_only_tables_are_copied(Guest *guest, G_GNUC_UNUSED const void *options)
{
    enum {
        PAGE = GUEST_PAGE_BYTES
    };
    static struct {
        Elf64_Ehdr head;
        Elf64_Phdr segments[2];
        char rest[PAGE - sizeof(Elf64_Ehdr) - 2 * sizeof(Elf64_Phdr)];
        char pages[5][PAGE];
    } program = { { ELFMAG "\2", .e_phoff = sizeof(Elf64_Ehdr), .e_phnum = 2 },
                  { { PT_LOAD, .p_offset = 3ULL * PAGE, .p_filesz = 3ULL * PAGE },
                    { PT_GNU_EH_FRAME, .p_offset = 4ULL * PAGE } },
                  .pages = { "a", "b", "c", "d", "e" } };
    uint64_t slots = guest_image_cache(guest->image, &program, sizeof program);
    guest_image_put(guest->image, slots + 5 * sizeof slots, 0x1235); // evicted
    g_autoptr(GuestMemory) memory = guest_image_open(guest->image);
    GuestKernel *kernel = find_kernel(memory);
    GuestRegion region = { .inode = guest_image_pointer(guest->image->inode),
                           .place.stamp.size = sizeof program };
    g_autoptr(UnwindFiles) files = unwind_files_new();
    const uint64_t offset = 2 * PAGE + 100;
    g_assert_cmpint(unwind_files_open(files, &(KernelReader){ memory, kernel, 3 },
                                      &(FileIdentity){ 0 }, &region, &offset, 1),
                    ==, -1);

    int fd = unwind_files_open(files, &(KernelReader){ memory, kernel, 99 }, &(FileIdentity){ 0 },
                               &region, &offset, 1);
    char firsts[6];
    for (size_t i = 0; i < sizeof firsts; i++)
        g_assert_cmpint(pread(fd, firsts + i, 1, (off_t)i * PAGE), ==, 1);
    g_assert_cmpmem(firsts, sizeof firsts, "\177\0b\0d?", sizeof firsts);
    close(fd);
    guest_kernel_unref(kernel);
}

static struct stat status_of(int fd)
{
    struct stat status;
    g_assert_no_errno(fstat(fd, &status));
    return status;
}

// Any user of a guest can run a sparse file of gigabytes, whose headers lead into its holes.
static void test_holes_are_bounded(Guest *guest, G_GNUC_UNUSED const void *options)
{
    enum {
        READ_BYTES = 40 << 20
    };
    static const Elf64_Ehdr head = { ELFMAG "\2" };
    guest_image_cache(guest->image, &head, sizeof head);
    g_autoptr(GuestMemory) memory = guest_image_open(guest->image);
    GuestKernel *kernel = find_kernel(memory);
    KernelReader reader = { memory, kernel, 99 };
    GuestRegion region = { .end = 8LL << 30,
                           .inode = guest_image_pointer(guest->image->inode),
                           .place.stamp.size = 8LL << 30 };
    g_autoptr(UnwindFiles) files = unwind_files_new();
    int fd = unwind_files_open(files, &reader, &(FileIdentity){ 0 }, &region, NULL, 0);
    g_assert_cmpint(status_of(fd).st_size, <=, 256 << 20);

    void *bytes = mmap(NULL, READ_BYTES, PROT_READ, MAP_PRIVATE | MAP_POPULATE, fd, 0);
    g_assert_no_errno(munmap(bytes, READ_BYTES));
    g_assert_cmpint(status_of(fd).st_blocks * S_BLKSIZE, >=, READ_BYTES);
    close(unwind_files_open(files, &reader, &(FileIdentity){ .inode = 1 }, &region, NULL, 0));
    g_assert_cmpint(status_of(fd).st_blocks, ==, 0);
    close(fd);
    guest_kernel_unref(kernel);
}

// Samples a new program, in a new file. Returns whether the guest's tables were then given up.
static bool is_last_straw(GuestImage *image, GuestStacks *stacks, const GuestKernel *kernel,
                          UserUnwinder *unwinder)
{
    uint64_t inode = guest_image_add_page(image);
    memcpy(guest_image_at(image, inode), guest_image_at(image, image->inode), GUEST_PAGE_BYTES);
    guest_image_set(image, image->file, FIELD_FILE_INODE, guest_image_pointer(inode));
    g_autoptr(GuestMemory) memory = guest_image_open(image);
    g_autofree GuestWalk *walk = take_walk(memory, kernel, (GuestRegisters){ IMAGE_IP });
    walk->name[1] = inode;
    GuestSample sample = { walk };
    guest_stacks_find(stacks, memory, unwinder, &(GuestSample *){ &sample }, 1);
    guest_stack_clear(&sample.stack);
    g_autoptr(GError) fault = guest_stacks_take_fault(stacks);
    g_assert_true(!fault || strstr(fault->message, "not an ELF file"));
    return fault;
}

static void test_refusals_expire(Guest *guest, G_GNUC_UNUSED const void *options)
{
    static const char damaged[GUEST_PAGE_BYTES] = ELFMAG "\2";
    guest_image_cache(guest->image, damaged, sizeof damaged);
    g_autoptr(GuestMemory) memory = guest_image_open(guest->image);
    GuestKernel *kernel = find_kernel(memory);
    UserUnwinder *unwinder = user_unwinder_new();
    GuestStacks *stacks = guest_stacks_new(kernel);
    guest_stacks_renew(stacks);
    for (int file = 1; file <= 16; file++)
        g_assert_cmpint(is_last_straw(guest->image, stacks, kernel, unwinder), ==, file == 16);
    for (int second = 1; second <= 61; second++) {
        guest_stacks_renew(stacks);
        g_assert_cmpint(is_last_straw(guest->image, stacks, kernel, unwinder), ==, second == 60);
    }
    guest_stacks_free(stacks);
    user_unwinder_free(unwinder);
    guest_kernel_unref(kernel);
}

static void add(const char *name, void (*test)(Guest *, const void *), const ImageOptions *options)
{
    g_autofree char *path = g_strconcat("/guest-stacks/", name, NULL);
    g_test_add(path, Guest, options, set_up, test, tear_down);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    const ImageOptions old = { .is_old = true };
    add("system-call", test_system_call, NULL);
    add("system-call-by-the-first-orc", test_system_call, &old);
    add("system-call-by-the-latest-orc", test_system_call,
        &(ImageOptions){ .has_new_layout = true });
    add("interrupt", test_interrupt, NULL);
    add("interrupt-by-the-first-orc", test_interrupt, &old);
    add("kernel-thread", test_kernel_thread, NULL);
    add("kernel-thread-by-the-first-orc", test_kernel_thread, &old);
    add("through-a-module-and-bpf", test_module_and_bpf, NULL);
    add("frame-pointers", test_frame_pointers, &(ImageOptions){ .lacks_orc = true });
    add("search-keeps-only-what-is-sure", test_stale_frames, NULL);
    add("data-is-no-frame", test_data_is_no_frame, NULL);
    add("forged-orc-ends", test_forged_orc, NULL);
    add("frames-are-bounded", test_frames_are_bounded, NULL);
    add("jumps-take-steps", test_jumps_take_steps, NULL);
    add("unknown-orc-gives-no-callers", test_unknown_orc, NULL);
    add("full-ring-gets-no-copy", test_full_ring, NULL);
    add("container", test_container, NULL);
    add("container-on-cgroup-v1", test_container, &old);
    add("container-in-a-busy-guest", test_container_in_a_busy_guest, NULL);
    add("only-tables-are-copied", test_only_tables_are_copied, NULL);
    add("holes-are-bounded", test_holes_are_bounded, NULL);
    add("refusals-are-told-and-expire", test_refusals_expire, NULL);
    return g_test_run();
}
