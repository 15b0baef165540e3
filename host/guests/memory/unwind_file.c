#include "host/guests/memory/unwind_file.h"

#include "host/guests/memory/page_cache.h"

#include <elf.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    PAGE = GUEST_PAGE_BYTES,
    CODE_MARGIN_BYTES = 16,
    NO_INSTRUCTION = 0x3f, // of call frame information
    MAX_TABLE_BYTES = 16 << 20,
    SECTION_HEADER_BYTES = 2 * PAGE, // with their names
    // A hole takes memory too once it has been read, and forged headers can have them all read.
    MAX_FILE_BYTES = 256 << 20,
    // A full cache starts afresh.
    MAX_FILES = 32,
    MAX_KEPT_BYTES = 32 << 20,
};

typedef struct {
    FileIdentity identity;
    int fd;
    GHashTable *pages; // the numbers of those that it has
} File;

struct UnwindFiles {
    GHashTable *files; // of File
};

typedef struct {
    KernelReader *reader;
    const GuestRegion *region;
    File *file;
} Copy;

// The unwinder's child may still have it open, and must not keep its memory in use.
static void file_free(void *data)
{
    File *file = data;
    G_GNUC_UNUSED int result = ftruncate(file->fd, 0);
    close(file->fd);
    g_hash_table_unref(file->pages);
    g_free(file);
}

UnwindFiles *unwind_files_new(void)
{
    UnwindFiles *files = g_new0(UnwindFiles, 1);
    files->files = g_hash_table_new_full(file_identity_hash, file_identity_equal, file_free, NULL);
    return files;
}

void unwind_files_free(UnwindFiles *files)
{
    g_hash_table_unref(files->files);
    g_free(files);
}

static bool put_page(File *file, uint64_t index, const void *page)
{
    if (index >= MAX_FILE_BYTES / PAGE)
        return false;
    g_hash_table_add(file->pages, GSIZE_TO_POINTER(index));
    return pwrite(file->fd, page, PAGE, (off_t)(index * PAGE)) == PAGE;
}

// Returns whether the file now has the page.
static bool copy_page(const Copy *copy, uint64_t index)
{
    char page[PAGE];
    return g_hash_table_contains(copy->file->pages, GSIZE_TO_POINTER(index)) ||
           (guest_page_cache_read(copy->reader, copy->region->inode, index, page) &&
            put_page(copy->file, index, page));
}

// An entry that ran on into a hole would seem to end there, so a hole starts with a page of faults.
static void copy_range(const Copy *copy, uint64_t start, uint64_t end)
{
    char faults[PAGE];
    memset(faults, NO_INSTRUCTION, PAGE);
    bool had_page = false;
    for (uint64_t done = 0, at; (at = start - start % PAGE + done) < end && done < MAX_TABLE_BYTES;
         done += PAGE) {
        bool has_page = copy_page(copy, at / PAGE);
        if (had_page && !has_page)
            put_page(copy->file, at / PAGE, faults);
        had_page = has_page;
    }
}

typedef union {
    Elf64_Ehdr elf;
    char bytes[PAGE];
} Head;

// The segment of that type which holds OFFSET, or with 0 the first; else an empty range.
static GuestRange find_segment(const Head *head, uint32_t type, uint64_t offset)
{
    Elf64_Phdr segment;
    uint64_t at = head->elf.e_phoff;
    for (int i = 0; i < head->elf.e_phnum && at <= PAGE - sizeof segment; i++) {
        memcpy(&segment, head->bytes + at, sizeof segment);
        GuestRange range = { segment.p_offset, segment.p_offset + segment.p_filesz };
        if (segment.p_type == type && (!offset || guest_range_holds(range, offset)))
            return range;
        at += sizeof segment;
    }
    return (GuestRange){ 0 };
}

// Linkers put .eh_frame and its index at the end of a segment, in either order. The index says how
// far away the table is, after four bytes.
static GuestRange find_tables(const Copy *copy, const Head *head)
{
    uint64_t index = find_segment(head, PT_GNU_EH_FRAME, 0).start;
    if (!index)
        return (GuestRange){ 0 };
    int32_t words[PAGE / sizeof(int32_t)];
    uint64_t pointer = index + sizeof *words;
    if (!guest_page_cache_read(copy->reader, copy->region->inode, pointer / PAGE, words))
        return (GuestRange){ index, index };
    return (GuestRange){ MIN(index, pointer + words[pointer % PAGE / sizeof *words]),
                         find_segment(head, PT_LOAD, index).end };
}

// A static program has no index. Only its sections tell where its tables are, so all but its code
// is taken. Otherwise the sections are left out, and their headers must not be sought.
static void copy_tables(const Copy *copy, Head *head)
{
    const GuestRegion *region = copy->region;
    uint64_t size = region->place.stamp.size;
    GuestRange tables = find_tables(copy, head);
    if (tables.start) {
        copy_range(copy, tables.start, tables.end);
        head->elf.e_shoff = head->elf.e_shnum = head->elf.e_shstrndx = 0;
    } else {
        copy_range(copy, region->place.file_offset + (region->end - region->start), size);
        copy_range(copy, size - SECTION_HEADER_BYTES, size);
    }
}

static File *copy_file(KernelReader *reader, const FileIdentity *identity,
                       const GuestRegion *region)
{
    Head head;
    if (!guest_page_cache_read(reader, region->inode, 0, &head) ||
        memcmp(head.bytes, ELFMAG, SELFMAG) != 0 || head.elf.e_ident[EI_CLASS] != ELFCLASS64)
        return NULL;
    File *file = g_new(File, 1);
    *file = (File){ *identity, memfd_create("guest-tables", MFD_CLOEXEC),
                    g_hash_table_new(NULL, NULL) };
    copy_tables(&(Copy){ reader, region, file }, &head);
    if (!reader->steps_left || !put_page(file, 0, &head) ||
        ftruncate(file->fd, MIN(region->place.stamp.size, MAX_FILE_BYTES)) != 0)
        g_clear_pointer(&file, file_free);
    return file;
}

static bool is_full(const UnwindFiles *files)
{
    int64_t bytes = 0;
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, files->files);
    for (void *file; g_hash_table_iter_next(&iterator, &file, NULL);) {
        struct stat status;
        if (fstat(((const File *)file)->fd, &status) == 0)
            bytes += status.st_blocks * S_BLKSIZE;
    }
    return bytes > MAX_KEPT_BYTES || g_hash_table_size(files->files) > MAX_FILES;
}

int unwind_files_open(UnwindFiles *files, KernelReader *reader, const FileIdentity *identity,
                      const GuestRegion *region, const uint64_t *offsets, size_t count)
{
    if (is_full(files))
        g_hash_table_remove_all(files->files);
    File *file = g_hash_table_lookup(files->files, identity);
    if (!file && (file = copy_file(reader, identity, region)))
        g_hash_table_add(files->files, file);
    if (!file)
        return -1;
    Copy copy = { reader, region, file };
    for (size_t i = 0; i < count; i++) {
        copy_page(&copy, (MAX(offsets[i], CODE_MARGIN_BYTES) - CODE_MARGIN_BYTES) / PAGE);
        copy_page(&copy, (offsets[i] + CODE_MARGIN_BYTES) / PAGE);
    }
    // Rules are kept, so none must be made of code that we had no steps for.
    return reader->steps_left ? fcntl(file->fd, F_DUPFD_CLOEXEC, 0) : -1;
}
