#include "symbols/elf_child/image.h"

#include "symbols/hex.h"

#include "base/byte_stream.h"
#include "symbols/elf_child/go_table.h"
#include "symbols/error.h"
#include <elfutils/libdwelf.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

enum {
    MAX_FILE_GIB = 8,
    MAX_HOLE_MIB = 256,
    MAX_SECTIONS = 65536,
    MAX_BUILD_ID_BYTES = 64,
    MAX_DWARF_BYTES = 384 << 20, // when unpacked
    MAX_MINI_BYTES = 64 << 20,
    MAX_UNTRIMMED_BYTES = 16 << 20, // a smaller file's tables are not worth their page faults
    CACHE_FILES = 32,
    CACHE_BYTES = 64 << 20, // beside the file used last
    CACHE_SECONDS = 30,
    RESTING_SECONDS = 2,
    CALL_FRAME_FILES = 64, // more, which are kept only while samples need their rules
    CALL_FRAME_SECONDS = 4,
};

static GQueue cache = G_QUEUE_INIT; // the file used last is first

static void image_free(Image *image)
{
    g_clear_pointer(&image->call_frames, call_frames_free);
    g_free(image->go_table);
    inlines_free(image->inlines);
    elf_end(image->mini);
    g_clear_pointer(&image->mini_bytes, g_byte_array_unref);
    g_clear_pointer(&image->sections, g_hash_table_unref);
    elf_end(image->elf);
    close(image->fd);
    g_free(image->build_id);
    g_free(image);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Image, image_free)

static const char *section_name(Elf *elf, Elf_Scn *section)
{
    size_t names;
    GElf_Shdr header;
    if (elf_getshdrstrndx(elf, &names) != 0 || !gelf_getshdr(section, &header) ||
        header.sh_type == SHT_NOBITS)
        return "";
    return elf_strptr(elf, names, header.sh_name) ?: "";
}

static GHashTable *index_sections(Elf *elf)
{
    GHashTable *sections = g_hash_table_new(g_str_hash, g_str_equal);
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        const char *name = section_name(elf, section);
        if (!g_hash_table_contains(sections, name))
            g_hash_table_insert(sections, (char *)name, section);
    }
    return sections;
}

Elf_Scn *image_section(const Image *image, const char *name)
{
    return g_hash_table_lookup(image->sections, name);
}

// libelf may have been unable to map a server's file, and would then read all of it here.
static void release_pages(const Image *image)
{
    size_t size = 0;
    char *bytes = image->is_local ? elf_rawfile(image->elf, &size) : NULL;
    if (bytes)
        madvise(bytes, size, MADV_DONTNEED);
}

void image_trim_pages(const Image *image)
{
    if (image->identity.size > MAX_UNTRIMMED_BYTES)
        release_pages(image);
}

G_GNUC_PRINTF(3, 4) static Image *refuse(GError **error, int code, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_propagate_error(error, g_error_new_valist(SYMBOLS_ERROR, code, format, arguments));
    va_end(arguments);
    return NULL;
}

// In a file that lies in memory, reading a hole through a mapping fills it for good, at our
// expense.
static int64_t count_fillable_bytes(int fd)
{
    struct statfs system;
    struct stat status;
    if (fstatfs(fd, &system) != 0 || system.f_type != TMPFS_MAGIC || fstat(fd, &status) != 0)
        return 0;
    return status.st_size - status.st_blocks * S_BLKSIZE;
}

static Image *image_new(int fd, FileIdentity identity, GError **error)
{
    if (identity.size > (int64_t)MAX_FILE_GIB << 30)
        return refuse(error, SYMBOLS_ERROR_LIMIT, "larger than the limit of %d GiB", MAX_FILE_GIB);
    if (count_fillable_bytes(fd) > MAX_HOLE_MIB << 20)
        return refuse(error, SYMBOLS_ERROR_LIMIT,
                      "it lies in memory, and has more than the limit of %d MiB of holes",
                      MAX_HOLE_MIB);
    elf_version(EV_CURRENT);
    g_autoptr(Image) image = g_new0(Image, 1);
    image->identity = identity;
    image->is_local = file_is_local(fd);
    image->fd = dup(fd);
    image->elf = elf_begin(image->fd, ELF_C_READ_MMAP, NULL);
    size_t sections;
    if (elf_kind(image->elf) != ELF_K_ELF || elf_getshdrnum(image->elf, &sections) != 0)
        return refuse(error, SYMBOLS_ERROR_FOREIGN, "not an ELF file");
    if (sections > MAX_SECTIONS)
        return refuse(error, SYMBOLS_ERROR_LIMIT, "more than the limit of %d sections",
                      MAX_SECTIONS);

    image->sections = index_sections(image->elf);
    const void *id;
    ssize_t id_size = dwelf_elf_gnu_build_id(image->elf, &id);
    if (id_size > 0 && id_size <= MAX_BUILD_ID_BYTES)
        image->build_id = hex_from_bytes(id, (size_t)id_size);
    image->has_dwarf = image_section(image, ".debug_info") || image_section(image, ".zdebug_info");
    return g_steal_pointer(&image);
}

// A build id can be copied, so a file stands in for another only if every byte is the same. That is
// worth finding out only if it saves unpacking, and makes nobody wait for another's file server.
static bool can_stand_in(const Image *known, const Image *image)
{
    if (!known->unpacked_bytes || known->identity.size != image->identity.size ||
        g_strcmp0(known->build_id, image->build_id) != 0 || !known->is_local)
        return false;
    FileIdentity now = file_identity_of(known->fd);
    if (!file_identity_equal(&now, &known->identity))
        return false;
    size_t known_size, size;
    const char *known_bytes = elf_rawfile(known->elf, &known_size);
    const char *bytes = elf_rawfile(image->elf, &size);
    return known_bytes && bytes && known_size == size && memcmp(known_bytes, bytes, size) == 0;
}

static Image *use(GList *link)
{
    g_queue_unlink(&cache, link);
    g_queue_push_head_link(&cache, link);
    Image *image = link->data;
    image->used_us = g_get_monotonic_time();
    image->has_rested = false;
    return image;
}

Image *image_open(int fd, GError **error)
{
    FileIdentity identity = file_identity_of(fd);
    for (GList *link = cache.head; link; link = link->next) {
        if (file_identity_equal(&identity, &((Image *)link->data)->identity))
            return use(link);
    }
    g_autoptr(Image) image = image_new(fd, identity, error);
    if (!image)
        return NULL;
    for (GList *link = cache.head; link; link = link->next) {
        if (can_stand_in(link->data, image))
            return use(link);
    }
    g_queue_push_head(&cache, g_steal_pointer(&image));
    return use(cache.head);
}

// Closing a server's file may hang, which should not fall on another tenant's request.
static bool is_being_unwound(const Image *image, int64_t now_us)
{
    return image->call_frames && !image->unpacked_bytes &&
           now_us - image->used_us < CALL_FRAME_SECONDS * G_TIME_SPAN_SECOND && image->is_local;
}

static void release_pages_if_resting(Image *image, int64_t now_us)
{
    if (image->has_rested || now_us - image->used_us < RESTING_SECONDS * G_TIME_SPAN_SECOND)
        return;
    release_pages(image);
    image->has_rested = true;
}

bool image_trim_cache(void)
{
    int64_t now_us = g_get_monotonic_time();
    int64_t oldest_us = now_us - CACHE_SECONDS * G_TIME_SPAN_SECOND;
    uint64_t bytes = 0;
    unsigned kept = 0, unwound = 0;
    for (GList *link = cache.head, *next; link; link = next) {
        next = link->next;
        Image *image = link->data;
        uint64_t more = kept ? image->unpacked_bytes : 0;
        if ((image->inlines || image->mini) && image->used_us > oldest_us && kept < CACHE_FILES &&
            bytes + more <= CACHE_BYTES) {
            kept++;
            bytes += more;
            release_pages_if_resting(image, now_us);
        } else if (is_being_unwound(image, now_us) && unwound < CALL_FRAME_FILES) {
            unwound++;
        } else {
            image_free(image);
            g_queue_delete_link(&cache, link);
        }
    }
    return kept || unwound;
}

bool image_address_at(const Image *image, uint64_t offset, uint64_t *address)
{
    GElf_Phdr segment;
    for (int i = 0; gelf_getphdr(image->elf, i, &segment); i++) {
        if (segment.p_type == PT_LOAD && offset - segment.p_offset < segment.p_filesz) {
            *address = offset - segment.p_offset + segment.p_vaddr;
            return true;
        }
    }
    return false;
}

// libdw unpacks every compressed section that it knows, and those for lines, variables and macros
// are half of the whole. It passes over a section that has no bits.
static uint64_t hide_unused_dwarf(Elf *elf)
{
    static const char *const unused[] = { "line",  "loc",      "loclists", "macro", "macinfo",
                                          "frame", "pubnames", "pubtypes", NULL };
    uint64_t unpacked_bytes = 0;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        const char *name = section_name(elf, section);
        GElf_Shdr header;
        GElf_Chdr packing;
        if (!g_str_has_prefix(name, ".debug_") || !gelf_getshdr(section, &header) ||
            !(header.sh_flags & SHF_COMPRESSED) || !gelf_getchdr(section, &packing))
            continue;
        header.sh_type = SHT_NOBITS;
        if (!g_strv_contains(unused, name + strlen(".debug_")) ||
            !gelf_update_shdr(section, &header))
            unpacked_bytes += MIN(packing.ch_size, UINT32_MAX);
    }
    return unpacked_bytes;
}

const GoTable *image_go_table(Image *image)
{
    if (!image->go_table) {
        image->go_table = g_new(GoTable, 1);
        *image->go_table = go_table_of_image(image);
    }
    return image->go_table;
}

// libdw overlooks an index that comes after .eh_frame, as gold's does, and then reads and keeps
// every entry. Where no section has that name, it finds both by the program headers.
static void hide_early_eh_frame(const Image *image)
{
    Elf_Scn *entries = image_section(image, ".eh_frame");
    GElf_Shdr header;
    if (gelf_getshdr(entries, &header) &&
        elf_ndxscn(entries) < elf_ndxscn(image_section(image, ".eh_frame_hdr"))) {
        header.sh_name = 0;
        gelf_update_shdr(entries, &header);
    }
}

// To read a compressed .debug_frame, libdw would unpack all the DWARF.
CallFrames *image_call_frames(Image *image)
{
    if (image->call_frames)
        return image->call_frames;
    hide_early_eh_frame(image);
    GElf_Shdr header;
    image->call_frames =
        call_frames_new(image->elf, gelf_getshdr(image_section(image, ".debug_frame"), &header) &&
                                        !(header.sh_flags & SHF_COMPRESSED));
    return image->call_frames;
}

Inlines *image_inlines(Image *image)
{
    if (image->inlines || !image->has_dwarf)
        return image->inlines;
    uint64_t bytes = hide_unused_dwarf(image->elf);
    if (bytes <= MAX_DWARF_BYTES) {
        image->inlines = inlines_new(image->elf);
        image->unpacked_bytes += bytes;
        release_pages(image);
    }
    return image->inlines;
}

static GByteArray *unpack(const Elf_Data *data)
{
    g_autoptr(ByteStream) stream =
        byte_stream_new_in_memory(data->d_buf, data->d_size, MAX_MINI_BYTES);
    g_autoptr(GByteArray) bytes = g_byte_array_new();
    for (size_t size = 1; size; byte_stream_skip(stream, size)) {
        const uint8_t *piece = byte_stream_peek(stream, 1, &size);
        g_byte_array_append(bytes, piece, size);
    }
    return byte_stream_fault(stream) ? NULL : g_steal_pointer(&bytes);
}

Elf *image_mini_debug_info(Image *image)
{
    if (image->mini_bytes)
        return image->mini;
    const Elf_Data *data = elf_rawdata(image_section(image, ".gnu_debugdata"), NULL);
    if (!data || !data->d_buf || data->d_size > MAX_MINI_BYTES ||
        !(image->mini_bytes = unpack(data)))
        return NULL;
    image->unpacked_bytes += image->mini_bytes->len;
    image->mini = elf_memory((char *)image->mini_bytes->data, image->mini_bytes->len);
    return image->mini;
}
