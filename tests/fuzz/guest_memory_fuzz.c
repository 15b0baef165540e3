// The input is a list of changes to a sound guest, so that the fuzzer gets past the first checks.
#include "host/guests/memory/kernel_stack.h"
#include "host/guests/memory/unwind_file.h"
#include "tests/fixtures/guest_image.h"

#include <bpf/libbpf.h>
#include <elf.h>
#include <unistd.h>

#define READ_FRAME (IMAGE_TASK_STACK + GUEST_STACK_BYTES - PT_REGS_BYTES)

typedef struct __attribute__((packed)) {
    uint8_t page;
    uint16_t offset; // its top bits say how many bytes change
    uint8_t bytes[8];
} Change;

static void apply(const GuestImage *image, const Change *change)
{
    uint64_t page = g_array_index(image->pages, uint64_t, change->page % image->pages->len);
    size_t size = (change->offset >> 13) + 1;
    size_t offset = MIN((size_t)change->offset % GUEST_PAGE_BYTES, GUEST_PAGE_BYTES - size);
    memcpy(guest_image_at(image, page + offset), change->bytes, size);
}

static void sample(const GuestMemory *memory, const GuestKernel *kernel, GuestRegisters at)
{
    g_auto(GuestStack) stack = guest_image_sample(memory, kernel, at);
    for (unsigned i = 0; stack.frames && i < stack.frames->len; i++) {
        const char *path = g_array_index(stack.frames, GuestFrame, i).place.path;
        g_assert_true(!path || !strstr(path, "/../"));
        g_assert_cmpuint(i, <=, GUEST_MAX_FRAMES + MAX_KERNEL_FRAMES + 1);
    }
}

static void copy_tables(const GuestImage *image, const GuestMemory *memory,
                        const GuestKernel *kernel)
{
    GuestRegion region = { .inode = guest_image_pointer(image->inode),
                           .place.stamp.size = IMAGE_APP_BYTES };
    g_autoptr(UnwindFiles) files = unwind_files_new();
    int fd = unwind_files_open(files, &(KernelReader){ memory, kernel, 64 }, &(FileIdentity){ 0 },
                               &region, &(uint64_t){ GUEST_PAGE_BYTES }, 1);
    if (fd >= 0)
        close(fd);
}

// A task in a container, in a system call, whose program is in the page cache.
static GuestImage *make_image(size_t variant)
{
    static const struct {
        Elf64_Ehdr head;
        Elf64_Phdr segments[2];
        char rest[2 * GUEST_PAGE_BYTES];
    } program = { { ELFMAG "\2", .e_phoff = sizeof(Elf64_Ehdr), .e_phnum = 2 },
                  { { PT_LOAD, .p_filesz = sizeof program },
                    { PT_GNU_EH_FRAME, .p_offset = GUEST_PAGE_BYTES } } };
    GuestImage *image = guest_image_new((ImageOptions){
        .has_five_levels = variant & 1, .is_old = variant & 2, .lacks_orc = variant % 8 == 4 });
    guest_image_contain(image, (const char *[]){ "lxc", "web", NULL });
    guest_image_cache(image, &program, sizeof program);
    guest_image_poke(image, READ_FRAME - 8, IMAGE_TEXT + IN_ENTRY + 0x15);
    guest_image_poke(image, READ_FRAME - 40, IMAGE_TEXT + IN_READ + 0x15);
    return image;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    libbpf_set_print(NULL);
    g_autoptr(GuestImage) image = make_image(size);
    for (size_t i = 0; i < size / sizeof(Change); i++)
        apply(image, (const Change *)data + i);

    g_autoptr(GuestMemory) memory = guest_image_open(image);
    g_autoptr(GArray) candidates = guest_kernel_search(memory, NULL);
    if (!candidates)
        return 0;
    const GuestKernel *kernel = g_array_index(candidates, GuestCandidate, 0).kernel;
    sample(memory, kernel, (GuestRegisters){ IMAGE_IP, IMAGE_BP, IMAGE_BP });
    sample(memory, kernel,
           (GuestRegisters){ IMAGE_TEXT + IN_LEAF, READ_FRAME - 48, READ_FRAME - 40 });
    sample(memory, kernel, (GuestRegisters){ IMAGE_TEXT + IN_LEAF, READ_FRAME - 48 });
    copy_tables(image, memory, kernel);
    g_bytes_unref(guest_kernel_read_kallsyms(memory, kernel));
    g_array_unref(guest_kernel_read_resources(memory, kernel));
    return 0;
}
