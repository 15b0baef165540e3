#include "host/guests/symbols/guest_names.h"
#include "host/recording/recording.h"
#include "tests/fixtures/scratch.h"

#include <elf.h>
#include <utime.h>

enum {
    TENANT = 2,
    APP_TEXT = 0x400000,
    MAX_POLLS = 6000,
    POLL_US = 20 * 1000
};

static const GuestAddress in_kernel = { 0xffffffff9a001010, .is_kernel = true };

static char *make_kallsyms(const char *function)
{
    return g_strdup_printf(
        "ffffffff9a000000 T _text\nffffffff9a001000 T %s\nffffffff9a002000 T _etext\n", function);
}

// The id comes last: a guest is not reachable before its symbols are there.
static void boot(Scratch *scratch, int number, const char *function)
{
    g_autofree char *id = g_strdup_printf("%08d-0000-4000-8000-000000000000\n", number);
    g_autofree char *table = make_kallsyms(function);
    scratch_write(scratch, "root/proc/kallsyms", table, -1);
    scratch_write(scratch, "root/proc/sys/kernel/random/boot_id", id, -1);
}

static char *read_text(Writer *writer, const char *query, RowId id)
{
    g_assert_true(writer_sync(writer, NULL));
    g_autoptr(Recording) recording = recording_open(writer_location(writer), NULL);
    g_assert_nonnull(recording);
    g_autoptr(sqlite3_stmt) row =
        recording_query(recording, query, FIELDS(field_id("id", id)), NULL);
    g_assert_true(recording_next(recording, row, NULL));
    return g_strdup((const char *)sqlite3_column_text(row, 0));
}

static char *read_function(Writer *writer, RowId frame)
{
    return read_text(writer, "SELECT function FROM frame WHERE id = :id", frame);
}

// The guest `web`, with a root in the scratch, in a run that names as it goes.
typedef struct {
    Scratch *scratch;
    GuestOptions options;
    Writer *writer;
    GuestNames *names;
} Run;

static void set_up(Run *run, G_GNUC_UNUSED const void *data)
{
    run->scratch = scratch_new();
    boot(run->scratch, 1, "before");
    g_autofree char *option = g_strconcat("web=", scratch_path(run->scratch, "root"), NULL);
    g_assert_true(guest_paths_add(&run->options.roots, option, NULL));
    g_autofree char *moved_to = NULL;
    run->writer = writer_new(scratch_path(run->scratch, "data"), &moved_to, NULL);
    run->names = guest_names_new(
        run->writer, &(GuestNamesSettings){ &run->options, .is_live = true, .is_endless = true });
    guest_names_identify(run->names, TENANT, &(GuestIdentity){ .name = "web" });
}

static void tear_down(Run *run, G_GNUC_UNUSED const void *data)
{
    guest_names_free(run->names);
    writer_free(run->writer);
    guest_options_clear(&run->options);
    scratch_free(run->scratch);
}

// Samples the address until its frame has that name.
static RowId await_name(const Run *run, const GuestAddress *address, const char *expected)
{
    for (int polls = 0; polls < MAX_POLLS; polls++) {
        guest_names_tick(run->names);
        RowId frame = guest_names_frame(run->names, TENANT, address);
        g_autofree char *function = read_function(run->writer, frame);
        if (g_strcmp0(function, expected) == 0)
            return frame;
        g_usleep(POLL_US);
    }
    g_assert_not_reached();
}

static void test_each_boot_is_named(Run *run, G_GNUC_UNUSED const void *data)
{
    RowId first = await_name(run, &in_kernel, "before");
    boot(run->scratch, 2, "after");
    g_assert_cmpint(await_name(run, &in_kernel, "after"), !=, first);
    g_autofree char *kept = read_function(run->writer, first);
    g_assert_cmpstr(kept, ==, "before");
}

// Makes /app a program that has one function, at the start of its file and of its mapping.
static GuestAddress install(const Run *run, const char *function, time_t mtime_s)
{
    struct Program {
        Elf64_Ehdr head;
        Elf64_Phdr segment;
        Elf64_Shdr sections[4];
        Elf64_Sym symbols[2];
        char names[32];
    } program = {
        { { 0x7f, 'E', 'L', 'F', ELFCLASS64, ELFDATA2LSB, EV_CURRENT },
          ET_EXEC,
          EM_X86_64,
          EV_CURRENT,
          .e_phoff = offsetof(struct Program, segment),
          .e_shoff = offsetof(struct Program, sections),
          .e_ehsize = sizeof(Elf64_Ehdr),
          sizeof(Elf64_Phdr),
          1,
          sizeof(Elf64_Shdr),
          4,
          3 },
        { PT_LOAD, PF_R | PF_X, 0, APP_TEXT, APP_TEXT, sizeof program, sizeof program },
        { [1] = { 0, SHT_PROGBITS, SHF_ALLOC | SHF_EXECINSTR, APP_TEXT, 0, 64 },
          [2] = { 0, SHT_SYMTAB, 0, 0, offsetof(struct Program, symbols), sizeof program.symbols, 3,
                  1, 8, sizeof(Elf64_Sym) },
          [3] = { 0, SHT_STRTAB, 0, 0, offsetof(struct Program, names), sizeof program.names } },
        { [1] = { 1, ELF64_ST_INFO(STB_GLOBAL, STT_FUNC), 0, 1, APP_TEXT, 64 } },
    };
    g_strlcpy(program.names + 1, function, sizeof program.names - 1);
    const char *path = scratch_write(run->scratch, "root/app", &program, sizeof program);
    g_assert_no_errno(utime(path, &(struct utimbuf){ mtime_s, mtime_s }));
    return (GuestAddress){ APP_TEXT + 8, .path = "/app", .file_offset = 8,
                           .stamp = { sizeof program, mtime_s } };
}

static void test_a_replaced_program_lends_no_name(Run *run, G_GNUC_UNUSED const void *data)
{
    GuestAddress in_old = install(run, "old", 1000), in_new = install(run, "new", 2000);
    RowId old_frame = guest_names_frame(run->names, TENANT, &in_old);
    g_assert_cmpint(await_name(run, &in_new, "new"), !=, old_frame);
    guest_names_finish(run->names);

    g_autofree char *function = read_function(run->writer, old_frame);
    g_assert_null(function);
    g_autofree char *stamp = read_text(run->writer,
                                       "SELECT path || ' ' || file_mtime_s FROM frame JOIN module "
                                       "ON module.id = frame.module WHERE frame.id = :id",
                                       old_frame);
    g_assert_cmpstr(stamp, ==, "/app 1000");
    g_autofree char *warning = read_text(run->writer, "SELECT text FROM warning WHERE :id", 1);
    g_assert_true(g_str_has_prefix(warning, "web: /app gives no names"));
}

// The maps show the same inode throughout, as when a file system gives a number out again.
static void test_a_kept_copy_ends_with_its_file(Run *run, G_GNUC_UNUSED const void *data)
{
    scratch_write(run->scratch, "root/proc/1/maps", "400000-401000 r-xp 0 fe:01 7 /app\n", -1);
    install(run, "old", 1000);
    await_name(run, &(GuestAddress){ APP_TEXT + 8 }, "old");
    install(run, "new", 2000);
    RowId frame = guest_names_frame(run->names, TENANT, &(GuestAddress){ APP_TEXT + 9 });
    guest_names_finish(run->names);
    g_autofree char *function = read_function(run->writer, frame);
    g_assert_cmpstr(function, ==, "new");
}

static void set_kallsyms(const Run *run, const char *function)
{
    char *table = make_kallsyms(function);
    g_autoptr(GBytes) text = g_bytes_new_take(table, strlen(table));
    guest_names_set_kallsyms(run->names, TENANT, text);
}

static void test_new_symbols_of_one_boot(Run *run, G_GNUC_UNUSED const void *data)
{
    set_kallsyms(run, "unloaded");
    RowId first = await_name(run, &in_kernel, "unloaded");
    GuestAddress in_app = install(run, "waits", 1000);
    RowId waiting = guest_names_frame(run->names, TENANT, &in_app);
    set_kallsyms(run, "loaded");
    RowId second = guest_names_frame(run->names, TENANT, &in_kernel);
    guest_names_finish(run->names);

    const RowId frames[] = { first, second, waiting };
    const char *const expected[] = { "unloaded", "loaded", "waits" };
    for (size_t i = 0; i < G_N_ELEMENTS(frames); i++) {
        g_autofree char *function = read_function(run->writer, frames[i]);
        g_assert_cmpstr(function, ==, expected[i]);
    }
}

// A guest's thread has one.
static int count_eventfds(void)
{
    g_autoptr(GDir) folder = g_dir_open("/proc/self/fd", 0, NULL);
    int count = 0;
    for (const char *name; (name = g_dir_read_name(folder));) {
        g_autofree char *path = g_build_filename("/proc/self/fd", name, NULL);
        g_autofree char *target = g_file_read_link(path, NULL);
        count += g_strcmp0(target, "anon_inode:[eventfd]") == 0;
    }
    return count;
}

static void test_a_busy_guest_is_forgotten(Run *run, G_GNUC_UNUSED const void *data)
{
    int before = count_eventfds();
    guest_names_end(run->names, TENANT);
    guest_names_forget(run->names, TENANT);
    for (int polls = 0; polls < MAX_POLLS && count_eventfds() >= before; polls++) {
        guest_names_tick(run->names);
        g_usleep(POLL_US);
    }
    g_assert_cmpint(count_eventfds(), <, before);
}

static void add(const char *name, void (*test)(Run *, const void *))
{
    g_autofree char *path = g_strconcat("/guest_names/", name, NULL);
    g_test_add(path, Run, NULL, set_up, test, tear_down);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    add("an_endless_run_names_each_boot_as_it_goes", test_each_boot_is_named);
    add("a_replaced_program_lends_no_name", test_a_replaced_program_lends_no_name);
    add("a_kept_copy_ends_with_its_file", test_a_kept_copy_ends_with_its_file);
    add("new_symbols_of_one_boot_lose_no_frame", test_new_symbols_of_one_boot);
    add("a_guest_that_is_forgotten_while_busy_leaves_nothing", test_a_busy_guest_is_forgotten);
    return g_test_run();
}
