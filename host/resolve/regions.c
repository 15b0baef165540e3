#include "host/resolve/regions.h"

#include "symbols/hex.h"
#include "symbols/search.h"
#include "symbols/text_file.h"

#include <sys/sysmacros.h>

enum {
    MAX_REGIONS = 8192,
    MAX_MAPS_BYTES = 64 << 20,
    HUGE_PAGE_BYTES = 2 << 20,
};

struct Regions {
    gatomicrefcount users;
    GArray *list; // by start; they never overlap
};

Backing *backing_new(const Backing *fields, const char *path)
{
    static const char deleted[] = " (deleted)";
    size_t length = strlen(path) - (g_str_has_suffix(path, deleted) ? strlen(deleted) : 0);
    size_t id_size = fields->build_id ? strlen(fields->build_id) + 1 : 0;
    Backing *backing = g_atomic_rc_box_alloc0(sizeof *backing + length + 1 + id_size);
    *backing = *fields;
    memcpy(backing->path, path, length);
    if (fields->build_id)
        backing->build_id = memcpy(backing->path + length + 1, fields->build_id, id_size);
    return backing;
}

bool backing_is_anonymous(const Backing *backing)
{
    static const char *const anonymous[] = { "//anon", "/dev/zero", "/anon_hugepage", "/SYSV",
                                             "/memfd:doublemapper" };
    for (size_t i = 0; i < G_N_ELEMENTS(anonymous); i++) {
        if (g_str_has_prefix(backing->path, anonymous[i]))
            return true;
    }
    return backing->path[0] != '/';
}

Region region_copy(const Region *region)
{
    g_atomic_rc_box_acquire(region->backing);
    return *region;
}

void region_clear(Region *region)
{
    if (region->backing)
        g_atomic_rc_box_release(region->backing);
    *region = (Region){ 0 };
}

Regions *regions_ref(Regions *regions)
{
    if (regions)
        g_atomic_ref_count_inc(&regions->users);
    return regions;
}

void regions_unref(Regions *regions)
{
    if (!regions || !g_atomic_ref_count_dec(&regions->users))
        return;
    g_array_unref(regions->list);
    g_free(regions);
}

static Region *region_at(const Regions *regions, unsigned index)
{
    return &g_array_index(regions->list, Region, index);
}

static Regions *unshare_regions(Regions *old)
{
    if (old && g_atomic_ref_count_compare(&old->users, 1))
        return old;
    Regions *regions = g_new(Regions, 1);
    g_atomic_ref_count_init(&regions->users);
    regions->list = g_array_new(false, false, sizeof(Region));
    g_array_set_clear_func(regions->list, (GDestroyNotify)region_clear);
    for (unsigned i = 0; old && i < old->list->len; i++) {
        Region copy = region_copy(region_at(old, i));
        g_array_append_val(regions->list, copy);
    }
    regions_unref(old);
    return regions;
}

// The index of the first region that ends above the address.
static unsigned first_above(const Regions *regions, uint64_t address)
{
    unsigned count = regions->list->len;
    return count ? count_up_to(&region_at(regions, 0)->end, count, sizeof(Region), address) : 0;
}

// Makes a region start at the address, if one spans it. Returns the index of the first from there.
static unsigned split_at(Regions *regions, uint64_t address)
{
    unsigned index = first_above(regions, address);
    if (index == regions->list->len || region_at(regions, index)->start >= address)
        return index;
    Region upper = region_copy(region_at(regions, index));
    upper.file_offset += address - upper.start;
    upper.start = region_at(regions, index)->end = address;
    g_array_insert_val(regions->list, index + 1, upper);
    return index + 1;
}

static bool have_one_file(const Region *a, const Region *b)
{
    return a->backing->inode == b->backing->inode &&
           g_str_equal(a->backing->path, b->backing->path);
}

// The program is the lowest file. Unlike a library, it is never unmapped unseen.
static bool is_of_program(const Regions *regions, const Region *region)
{
    const Region *lowest = region_at(regions, 0);
    while (lowest < region && backing_is_anonymous(lowest->backing))
        lowest++;
    return !backing_is_anonymous(lowest->backing) && have_one_file(lowest, region);
}

// Programs such as Node.js put a copy of their text in its place, to have it in huge pages. Such a
// copy exactly fills a gap in the file's mapping, and is taken for that part of the file.
static void adopt_moved_text(Regions *regions, unsigned index)
{
    if (index == 0 || index >= regions->list->len || index + 1 == regions->list->len)
        return;
    Region *gap = region_at(regions, index), *below = gap - 1, *above = gap + 1;
    if ((gap->start | gap->end) % HUGE_PAGE_BYTES || below->end != gap->start ||
        gap->end != above->start ||
        above->start - below->start != above->file_offset - below->file_offset ||
        !backing_is_anonymous(gap->backing) || !have_one_file(below, above) ||
        !is_of_program(regions, below))
        return;
    region_clear(gap);
    *gap = (Region){ below->end, above->start, below->file_offset + (below->end - below->start),
                     g_atomic_rc_box_acquire(below->backing) };
}

void regions_put(Regions **shared, Region region)
{
    if (region.start >= region.end) {
        region_clear(&region);
        return;
    }
    Regions *regions = *shared = unshare_regions(*shared);
    unsigned first = split_at(regions, region.start);
    unsigned end = split_at(regions, region.end);
    if (end > first)
        g_array_remove_range(regions->list, first, end - first);
    if (region.backing && regions->list->len < MAX_REGIONS)
        g_array_insert_val(regions->list, first, region);
    else
        region_clear(&region);
    if (regions->list->len > MAX_REGIONS)
        g_array_set_size(regions->list, MAX_REGIONS);
    adopt_moved_text(regions, first);
    adopt_moved_text(regions, first - 1);
}

const Region *regions_find(const Regions *regions, uint64_t address)
{
    if (!regions)
        return NULL;
    unsigned index = first_above(regions, address);
    const Region *region = index < regions->list->len ? region_at(regions, index) : NULL;
    return region && region->start <= address ? region : NULL;
}

static bool read_field(const char **text, uint64_t *number, char ending)
{
    return hex_read(text, number) && *(*text)++ == ending;
}

// As in "55d0c0a00000-55d0c0a21000 r-xp 00002000 fe:01 1311 /usr/bin/cat".
static bool parse_region(const char *text, const char *root, int64_t seen_ns, Region *region)
{
    if (!read_field(&text, &region->start, '-') || !read_field(&text, &region->end, ' ') ||
        strnlen(text, 5) < 5 || text[2] != 'x')
        return false;
    text += strlen("r-xp ");
    uint64_t major, minor;
    if (!read_field(&text, &region->file_offset, ' ') || !read_field(&text, &major, ':') ||
        !read_field(&text, &minor, ' '))
        return false;

    char *path;
    Backing fields = { makedev(major, minor), g_ascii_strtoull(text, &path, 10), seen_ns };
    path += strspn(path, " ");
    if (g_str_has_prefix(path, root) && path[strlen(root)] == '/')
        path += strlen(root);
    region->backing = backing_new(&fields, path);
    return true;
}

Regions *regions_read(int fd, const char *root, int64_t seen_ns)
{
    g_autoptr(ByteStream) stream = byte_stream_new(fd, STREAM_PEEK_BYTES, MAX_MAPS_BYTES);
    g_autoptr(TextFile) file = text_file_new(stream, "maps");
    Regions *regions = NULL;
    for (TextLine line; text_file_next(file, &line, NULL);) {
        Region region;
        if (parse_region(line.text, root, seen_ns, &region))
            regions_put(&regions, region);
    }
    return regions;
}
