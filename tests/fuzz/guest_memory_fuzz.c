// The input is a list of changes to a sound guest, so that the fuzzer gets past the first checks.
#include "tests/fixtures/guest_image.h"

#include <bpf/libbpf.h>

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

static void sample(const GuestMemory *memory, const GuestKernel *kernel, uint64_t ip)
{
    GuestWalk walk;
    if (!guest_walk(memory, &kernel->layout, g_array_index(kernel->cpus, GuestCpu, 0).current,
                    (GuestRegisters){ ip, IMAGE_BP }, &walk))
        return;
    g_assert_cmpuint(walk.depth, <=, GUEST_MAX_FRAMES);
    GuestPlace places[GUEST_MAX_FRAMES] = { 0 };
    g_autoptr(GuestMappings) mappings = guest_mappings_new();
    guest_mappings_find(mappings, memory, kernel, &walk, places);
    for (unsigned i = 0; i < walk.depth; i++)
        g_assert_true(!places[i].path || !strstr(places[i].path, "/../"));
    guest_places_clear(places, walk.depth);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    libbpf_set_print(NULL);
    g_autoptr(GuestImage) image =
        guest_image_new((ImageOptions){ .has_five_levels = size & 1, .is_old = size & 2 });
    for (size_t i = 0; i < size / sizeof(Change); i++)
        apply(image, (const Change *)data + i);

    g_autoptr(GuestMemory) memory = guest_image_open(image);
    g_autoptr(GArray) candidates = guest_kernel_search(memory, NULL);
    if (!candidates)
        return 0;
    const GuestKernel *kernel = g_array_index(candidates, GuestCandidate, 0).kernel;
    sample(memory, kernel, IMAGE_IP);
    sample(memory, kernel, IMAGE_TEXT);
    g_bytes_unref(guest_kernel_read_kallsyms(memory, kernel));
    g_array_unref(guest_kernel_read_resources(memory, kernel));
    return 0;
}
