#include "host/guests/resources.h"
#include "tests/fixtures/guest_image.h"

#include <bpf/libbpf.h>
#include <sys/mman.h>

typedef struct {
    GuestImage *image;
    GuestMemory *memory;
    GuestKernel *kernel;
    GuestWalk walk;
    GuestStack stack;
} Guest;

static void set_up(Guest *guest, const void *options)
{
    guest->image = guest_image_new(options ? *(const ImageOptions *)options : (ImageOptions){ 0 });
    guest->memory = guest_image_open(guest->image);
}

static void tear_down(Guest *guest, G_GNUC_UNUSED const void *options)
{
    guest_stack_clear(&guest->stack);
    g_clear_pointer(&guest->kernel, guest_kernel_unref);
    guest_memory_unref(guest->memory);
    guest_image_free(guest->image);
}

static void find_kernel(Guest *guest)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(GArray) candidates = guest_kernel_search(guest->memory, &error);
    g_assert_no_error(error);
    g_assert_cmpuint(candidates->len, ==, 1);
    g_clear_pointer(&guest->kernel, guest_kernel_unref);
    guest->kernel = guest_kernel_ref(g_array_index(candidates, GuestCandidate, 0).kernel);
}

static void assert_no_kernel(const Guest *guest, const char *cause)
{
    g_autoptr(GError) error = NULL;
    g_assert_null(guest_kernel_search(guest->memory, &error));
    g_assert_nonnull(strstr(error->message, cause));
}

static bool walk(Guest *guest, uint64_t ip)
{
    find_kernel(guest);
    GuestCpu cpu = g_array_index(guest->kernel->cpus, GuestCpu, 0);
    g_assert_cmpuint(cpu.apic_id, ==, IMAGE_APIC_ID);
    return guest_walk(guest->memory, &guest->kernel->layout, cpu.current,
                      (GuestRegisters){ ip, (int64_t)ip < 0 ? 0 : IMAGE_BP }, &guest->walk);
}

static const GuestPlace *place_at(const Guest *guest, unsigned depth)
{
    return &g_array_index(guest->stack.frames, GuestFrame, depth).place;
}

static const char *find_path_with(Guest *guest, GuestStacks *stacks)
{
    GuestSample sample = { &guest->walk };
    guest_stacks_find(stacks, guest->memory, NULL, &(GuestSample *){ &sample }, 1);
    guest_stack_clear(&guest->stack);
    guest->stack = sample.stack;
    return place_at(guest, 0)->path;
}

static const char *find_path(Guest *guest)
{
    g_autoptr(GuestStacks) stacks = guest_stacks_new(guest->kernel);
    guest_stacks_renew(stacks);
    return find_path_with(guest, stacks);
}

static char *read_kallsyms(Guest *guest)
{
    find_kernel(guest);
    g_autoptr(GBytes) text = guest_kernel_read_kallsyms(guest->memory, guest->kernel);
    return g_strndup(g_bytes_get_data(text, NULL), g_bytes_get_size(text));
}

static void test_whole(Guest *guest, G_GNUC_UNUSED const void *options)
{
    const uint64_t sampled[] = { IMAGE_TEXT + 0x120, IMAGE_IP };
    for (size_t i = 0; i < G_N_ELEMENTS(sampled); i++) {
        g_assert_true(walk(guest, sampled[i]));
        g_assert_cmpuint(guest->walk.pid, ==, IMAGE_PID);
        g_assert_cmpstr((const char *)guest->walk.name, ==, "the-application");
        const uint64_t frames[] = { IMAGE_IP, IMAGE_CALLER, IMAGE_MAIN };
        g_assert_cmpmem(guest->walk.frames, guest->walk.depth * sizeof *frames, frames,
                        sizeof frames);
        g_assert_false(guest->walk.is_cut);
    }
    g_assert_cmpstr(find_path(guest), ==, "/usr/bin/app");
    g_assert_cmphex(place_at(guest, 0)->file_offset, ==, 0x1010);
    g_assert_cmphex(place_at(guest, 2)->file_offset, ==, 0x2566);
    g_assert_cmpint(place_at(guest, 2)->stamp.size, ==, IMAGE_APP_BYTES);
    g_assert_cmpint(place_at(guest, 2)->stamp.mtime_s, ==, IMAGE_APP_MTIME_S);

    g_autofree char *kallsyms = read_kallsyms(guest);
    g_assert_nonnull(strstr(kallsyms, "\nffffffff9a000100 t chacha_permute\n"));
    g_assert_nonnull(strstr(kallsyms, " D nr_cpu_ids\n"));
    g_assert_true(g_str_has_suffix(kallsyms, "\nffffffffc0400000 t virtnet_poll\t[virtio_net]\n"
                                             "ffffffffc0800000 t bpf_prog_1234_filter\t[bpf]\n"));
}

static size_t count_resident(const GuestImage *image)
{
    size_t pages = (IMAGE_LOW_BYTES + image->options.high_bytes) / GUEST_PAGE_BYTES, count = 0;
    g_autofree unsigned char *resident = g_malloc(pages);
    g_assert_no_errno(mincore(image->ram, pages * GUEST_PAGE_BYTES, resident));
    for (size_t i = 0; i < pages; i++)
        count += resident[i] & 1;
    return count;
}

static void test_large_guest(Guest *guest, const void *options)
{
    const GuestRam *ram = guest_memory_ram(guest->memory);
    g_assert_cmphex(guest_ram_find(ram, 0x100003000, 8) - (uint64_t)guest->image->ram, ==,
                    0x80003000);
    g_assert_cmphex(guest_ram_find(ram, 0x90000000, 8), ==, 0);
    g_assert_cmphex(guest_ram_find(ram, IMAGE_LOW_BYTES - 4, 8), ==, 0);

    test_whole(guest, options);
    g_assert_cmphex(guest_load(guest->memory, 1 << 30), ==, 0);
    g_assert_cmpuint(count_resident(guest->image), ==, guest->image->pages->len);

    guest_image_put(guest->image, guest->image->user_stack + 0x200, IMAGE_APP_STACK + 0x1000);
    guest_image_map(guest->image, guest->image->user_root, IMAGE_APP_STACK + 0x1000, 0x90000000, 12,
                    ENTRY_USER);
    g_assert_true(walk(guest, IMAGE_IP));
    g_assert_cmpuint(guest->walk.depth, ==, 3);
    g_assert_true(guest->walk.is_cut);
}

static void test_data_is_no_frame(Guest *guest, G_GNUC_UNUSED const void *options)
{
    const uint64_t secrets[] = { IMAGE_APP_DATA + 8, 0x6f77737361705f79, IMAGE_TEXT + 0x120 };
    for (size_t i = 0; i < G_N_ELEMENTS(secrets); i++) {
        guest_image_put(guest->image, guest->image->user_stack + 0x108, secrets[i]);
        g_assert_true(walk(guest, IMAGE_IP));
        g_assert_cmpuint(guest->walk.depth, ==, 1);
    }
}

static void test_endless_stacks(Guest *guest, G_GNUC_UNUSED const void *options)
{
    uint64_t stack = guest->image->user_stack;
    guest_image_put(guest->image, stack + 0x200, IMAGE_BP);
    g_assert_true(walk(guest, IMAGE_IP));
    g_assert_cmpuint(guest->walk.depth, ==, 3);

    for (uint64_t at = 0x100; at < GUEST_PAGE_BYTES; at += 16) {
        guest_image_put(guest->image, stack + at, IMAGE_APP_STACK + at + 16);
        guest_image_put(guest->image, stack + at + 8, IMAGE_CALLER);
    }
    g_assert_true(walk(guest, IMAGE_IP));
    g_assert_cmpuint(guest->walk.depth, ==, GUEST_MAX_FRAMES);
    g_assert_true(guest->walk.is_cut);
}

static void test_foreign_address(Guest *guest, G_GNUC_UNUSED const void *options)
{
    g_assert_false(walk(guest, 0x7c00));
    g_assert_false(walk(guest, 0));
    g_assert_false(walk(guest, IMAGE_APP_DATA));
    g_assert_false(walk(guest, IMAGE_TEXT + (32 << 20)));
    g_assert_false(walk(guest, IMAGE_IP | 1ULL << 50));
}

static void test_forged_task(Guest *guest, G_GNUC_UNUSED const void *options)
{
    guest_image_set(guest->image, guest->image->task, FIELD_TASK_TGID, 0x7fffffff);
    g_assert_false(walk(guest, IMAGE_IP));
    guest_image_set(guest->image, guest->image->task, FIELD_TASK_TGID, IMAGE_PID);
    guest_image_set(guest->image, guest->image->task, FIELD_TASK_LEADER,
                    guest_image_pointer(guest_image_add_page(guest->image)));
    g_assert_false(walk(guest, IMAGE_IP));
}

static void test_process_gone(Guest *guest, G_GNUC_UNUSED const void *options)
{
    g_assert_true(walk(guest, IMAGE_IP));
    guest_image_set(guest->image, guest->image->task, FIELD_TASK_TGID, IMAGE_PID + 1);
    g_assert_null(find_path(guest));
}

static void test_unreachable_files(Guest *guest, G_GNUC_UNUSED const void *options)
{
    const GuestImage *image = guest->image;
    g_assert_true(walk(guest, IMAGE_IP));
    guest_image_set(image, image->dentry + 8, FIELD_DENTRY_HASH, 0);
    g_assert_cmpstr(find_path(guest), ==, "app");

    guest_image_set(image, image->dentry + 8, FIELD_DENTRY_HASH, 1);
    guest_image_set(image, image->dentry, FIELD_DENTRY_PARENT, guest_image_pointer(image->dentry));
    g_assert_cmpstr(find_path(guest), ==, "app");

    memcpy(guest_image_at(image, image->dentry), "../", 4);
    g_assert_null(find_path(guest));

    guest_image_set(image, image->vma, FIELD_VMA_FILE, 0);
    g_assert_cmpstr(find_path(guest), ==, "[anon]");
}

static void test_no_stamp(Guest *guest, const void *options)
{
    if (!options)
        guest_image_set(guest->image, guest->image->inode, FIELD_INODE_SIZE, UINT64_MAX);
    g_assert_true(walk(guest, IMAGE_IP));
    g_assert_cmpstr(find_path(guest), ==, "/usr/bin/app");
    g_assert_cmpint(place_at(guest, 0)->stamp.size, ==, 0);
}

static void test_looping_tree(Guest *guest, G_GNUC_UNUSED const void *options)
{
    uint64_t root = guest->image->tree_root;
    guest_image_put(guest->image, root + 11 * sizeof root, guest_image_pointer(root) | 3 << 3);
    g_assert_true(walk(guest, IMAGE_IP));
    g_assert_null(find_path(guest));
}

static void test_reading_is_rationed(Guest *guest, G_GNUC_UNUSED const void *options)
{
    uint64_t *slot = guest_image_at(guest->image, guest->image->tree_root + 11 * sizeof *slot);
    uint64_t leaf = *slot;
    g_assert_true(walk(guest, IMAGE_IP));
    g_autoptr(GuestStacks) stacks = guest_stacks_new(guest->kernel);
    guest_stacks_renew(stacks);
    *slot = guest_image_pointer(guest->image->tree_root) | 3 << 3;
    for (int i = 0; i < 1000; i++)
        find_path_with(guest, stacks);

    *slot = leaf;
    g_assert_null(find_path_with(guest, stacks));
    guest_stacks_renew(stacks);
    g_assert_cmpstr(find_path_with(guest, stacks), ==, "/usr/bin/app");
}

static void test_new_module(Guest *guest, G_GNUC_UNUSED const void *options)
{
    find_kernel(guest);
    uint64_t mark = guest_kernel_mark_modules(guest->memory, guest->kernel);
    guest_image_put(guest->image, guest->image->jiffies, 1000);
    g_assert_cmphex(guest_kernel_mark_modules(guest->memory, guest->kernel), ==, mark);

    uint64_t name = guest->image->module + guest->kernel->fields.offsets[FIELD_MODULE_NAME];
    g_stpcpy(guest_image_at(guest->image, name), "ext4");
    g_assert_cmphex(guest_kernel_mark_modules(guest->memory, guest->kernel), !=, mark);
}

static void test_looping_modules(Guest *guest, G_GNUC_UNUSED const void *options)
{
    find_kernel(guest);
    uint64_t link = guest->image->module + guest->kernel->fields.offsets[FIELD_MODULE_LIST];
    guest_image_put(guest->image, link, guest_image_pointer(link));
    g_autofree char *looped = read_kallsyms(guest);
    g_assert_nonnull(strstr(looped, "virtnet_poll"));
    g_assert_true(strstr(looped, "virtnet_poll") == g_strrstr(looped, "virtnet_poll"));

    guest_image_set(guest->image, guest->image->module, FIELD_SYMBOLS_COUNT, UINT32_MAX);
    g_autofree char *huge = read_kallsyms(guest);
    g_assert_null(strstr(huge, "virtnet_poll"));
}

static void test_resources(Guest *guest, G_GNUC_UNUSED const void *options)
{
    find_kernel(guest);
    g_autoptr(GArray) found = guest_kernel_read_resources(guest->memory, guest->kernel);
    g_assert_cmpuint(found->len, ==, 1);
    const GuestResource *nic = &g_array_index(found, GuestResource, 0);
    g_assert_cmpstr(nic->name, ==, "e1000");
    g_assert_true(nic->access == ACCESS_MMIO && nic->first == IMAGE_NIC);

    uint64_t node = guest->image->resource;
    guest_image_set(guest->image, node, FIELD_RESOURCE_SIBLING, guest_image_pointer(node));
    guest_image_set(guest->image, node, FIELD_RESOURCE_CHILD, guest_image_pointer(node));
    g_autoptr(GArray) looped = guest_kernel_read_resources(guest->memory, guest->kernel);
    g_assert_cmpuint(looped->len, ==, MAX_RESOURCES);
}

static void test_name_cannot_add_a_line(Guest *guest, G_GNUC_UNUSED const void *options)
{
    *strstr(guest_image_at(guest->image, guest->image->names), "_permute") = '\n';
    g_autofree char *kallsyms = read_kallsyms(guest);
    g_assert_null(strstr(kallsyms, "permute"));
}

static void test_copied_vmcoreinfo(Guest *guest, G_GNUC_UNUSED const void *options)
{
    void *own = guest_image_at(guest->image, guest->image->vmcoreinfo);
    memcpy(guest_image_at(guest->image, 0x8000), own, GUEST_PAGE_BYTES);
    find_kernel(guest);
    g_assert_cmphex(guest->kernel->info.physical, ==, guest->image->vmcoreinfo);

    memset(own, 0, GUEST_PAGE_BYTES);
    assert_no_kernel(guest, "stale or forged");
}

static void test_truncated_vmcoreinfo(Guest *guest, G_GNUC_UNUSED const void *options)
{
    char *text = guest_image_at(guest->image, guest->image->vmcoreinfo);
    *strstr(text, "kallsyms_offsets") = 'x';
    assert_no_kernel(guest, "tables are missing");
    *strstr(text, "NUMBER(phys_base)") = '\0';
    assert_no_kernel(guest, "no Linux kernel");
}

static void test_damaged_kallsyms(Guest *guest, G_GNUC_UNUSED const void *options)
{
    int32_t *offsets = guest_image_at(guest->image, guest->image->offsets);
    offsets[4] -= 16;
    assert_no_kernel(guest, "damaged");
    offsets[4] += 16;
    guest_image_put(guest->image, guest->image->names, UINT64_MAX);
    assert_no_kernel(guest, "damaged");
}

static void test_bad_btf(Guest *guest, const void *options)
{
    if (!options)
        guest_image_put(guest->image, guest->image->btf + 8, UINT64_MAX);
    assert_no_kernel(guest, "no usable BTF");
}

static void test_clock(Guest *guest, G_GNUC_UNUSED const void *options)
{
    find_kernel(guest);
    guest_image_put(guest->image, guest->image->jiffies, 1000);
    g_assert_true(guest_kernel_has_ticked(guest->memory, guest->kernel, 990));
    g_assert_false(guest_kernel_has_ticked(guest->memory, guest->kernel, 1000));
    g_assert_false(guest_kernel_has_ticked(guest->memory, guest->kernel, 5000));
    guest_image_put(guest->image, guest->image->jiffies, 0x4141414141414141);
    g_assert_false(guest_kernel_has_ticked(guest->memory, guest->kernel, 1000));
}

static void add(const char *name, void (*test)(Guest *, const void *), const ImageOptions *options)
{
    g_autofree char *path = g_strconcat("/guest-memory/", name, NULL);
    g_test_add(path, Guest, options, set_up, test, tear_down);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    libbpf_set_print(NULL);
    add("four-levels", test_whole, NULL);
    add("five-levels", test_whole, &(ImageOptions){ .has_five_levels = true });
    add("page-table-isolation", test_whole, &(ImageOptions){ .has_isolation = true });
    add("newer-kernel", test_whole, &(ImageOptions){ .has_fred = true, .has_new_layout = true });
    add("older-kernel", test_whole, &(ImageOptions){ .is_old = true, .mtime_member = "i_mtime" });
    add("inode-of-linux-6.8", test_whole, &(ImageOptions){ .mtime_member = "__i_mtime" });
    add("unknown-inode-gives-no-stamp", test_no_stamp, &(ImageOptions){ .mtime_member = "other" });
    add("forged-size-gives-no-stamp", test_no_stamp, NULL);
    add("six-gib-stay-untouched", test_large_guest, &(ImageOptions){ .high_bytes = 4ULL << 30 });
    add("data-is-no-frame", test_data_is_no_frame, NULL);
    add("endless-stacks-end", test_endless_stacks, NULL);
    add("foreign-address-gets-no-process", test_foreign_address, NULL);
    add("forged-task-is-refused", test_forged_task, NULL);
    add("gone-process-gets-no-file", test_process_gone, NULL);
    add("unreachable-file-gets-no-path", test_unreachable_files, NULL);
    add("looping-tree-ends", test_looping_tree, NULL);
    add("a-guest-cannot-keep-us-reading", test_reading_is_rationed, NULL);
    add("module-in-anothers-place-is-noticed", test_new_module, NULL);
    add("looping-modules-end", test_looping_modules, NULL);
    add("devices-are-named-and-their-loops-end", test_resources, NULL);
    add("name-cannot-add-a-line", test_name_cannot_add_a_line, NULL);
    add("copy-of-vmcoreinfo-is-refused", test_copied_vmcoreinfo, NULL);
    add("truncated-vmcoreinfo", test_truncated_vmcoreinfo, NULL);
    add("damaged-kallsyms", test_damaged_kallsyms, NULL);
    add("damaged-btf", test_bad_btf, NULL);
    add("no-btf", test_bad_btf, &(ImageOptions){ .lacks_btf = true });
    add("only-a-running-clock-counts", test_clock, NULL);
    return g_test_run();
}
