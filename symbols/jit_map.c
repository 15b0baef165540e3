#include "symbols/jit_map.h"

#include "symbols/hex.h"
#include "symbols/search.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    MAX_FILE_BYTES = 256 << 20,
    MAX_ENTRIES = 1000000,
    MAX_NAME_BYTES = 1024,
    MAX_CODE_BYTES = 1 << 30,
    READ_BYTES = 65536,
    TAIL_BYTES = 256,
};

typedef struct {
    uint64_t start;
    uint32_t size : 31;
    uint32_t has_replaced : 1; // other code
    uint32_t name;             // an offset in the file, so a later line has a higher one
} Entry;

struct JitMap {
    GArray *entries; // by start; they never overlap
    ino_t inode;
    uint32_t offset;       // of the first line that was not read
    uint32_t old_offset;   // the same, before the last reading
    char tail[TAIL_BYTES]; // what came before the offset
    bool is_skipping;      // the rest of a line that was too long
};

JitMap *jit_map_new(void)
{
    JitMap *map = g_new0(JitMap, 1);
    map->entries = g_array_new(false, false, sizeof(Entry));
    return map;
}

void jit_map_free(JitMap *map)
{
    if (!map)
        return;
    g_array_unref(map->entries);
    g_free(map);
}

static uint64_t end_of(const Entry *entry)
{
    return entry->start + entry->size;
}

static bool read_field(const char **text, uint64_t *number)
{
    if (!hex_read(text, number) || (**text != ' ' && **text != '\t'))
        return false;
    *text += strspn(*text, " \t");
    return true;
}

static void add_line(JitMap *map, const char *line)
{
    const char *name = line;
    uint64_t start, size;
    if (!read_field(&name, &start) || !read_field(&name, &size) || !size || size > MAX_CODE_BYTES ||
        start + size < start)
        return;
    Entry entry = { start, (uint32_t)size, .name = map->offset + (uint32_t)(name - line) };
    g_array_append_val(map->entries, entry);
}

// A last line with no ending is still being written, so it is left for the next time.
static void add_lines(JitMap *map, char *text, size_t size)
{
    char *line = text;
    for (char *ending; (ending = memchr(line, '\n', size - (size_t)(line - text)));
         line = ending + 1) {
        *ending = '\0';
        if (!map->is_skipping)
            add_line(map, line);
        map->is_skipping = false;
        map->offset += (uint32_t)(ending + 1 - line);
    }
    if (line == text && size == READ_BYTES) {
        text[size] = '\0';
        if (!map->is_skipping)
            add_line(map, line);
        map->is_skipping = true;
        map->offset += READ_BYTES;
    }
}

// Code that was overwritten, even in part, is gone.
static void drop_overwritten(GArray *array)
{
    g_array_sort(array, compare_addresses);
    Entry *entries = (Entry *)array->data;
    unsigned kept = 0;
    uint64_t covered_end = 0;
    for (unsigned i = 0; i < array->len; i++) {
        Entry entry = entries[i], *last = kept ? &entries[kept - 1] : NULL;
        entry.has_replaced |= entry.start < covered_end;
        covered_end = MAX(covered_end, end_of(&entry));
        if (!last || end_of(last) <= entry.start)
            entries[kept++] = entry;
        else if (last->name < entry.name)
            *last = entry;
        else
            last->has_replaced = true;
    }
    g_array_set_size(array, kept);
}

static void start_over(JitMap *map, ino_t inode)
{
    g_array_unref(map->entries);
    *map = (JitMap){ .entries = g_array_new(false, false, sizeof(Entry)), .inode = inode };
}

static bool refuse_excess(JitMap *map, const char *name, GError **error)
{
    if (map->entries->len > MAX_ENTRIES)
        g_set_error(error, SYMBOLS_ERROR, SYMBOLS_ERROR_LIMIT,
                    "%s: more than the limit of %d functions", name, MAX_ENTRIES);
    else
        g_set_error(error, SYMBOLS_ERROR, SYMBOLS_ERROR_LIMIT,
                    "%s: larger than the limit of %d MiB", name, MAX_FILE_BYTES >> 20);
    start_over(map, 0);
    return false;
}

static void read_tail(const JitMap *map, int fd, char tail[TAIL_BYTES])
{
    size_t size = MIN(map->offset, TAIL_BYTES);
    if (pread(fd, tail, size, map->offset - (off_t)size) < 0)
        memset(tail, 0, size);
}

// Java writes its whole map each time, to the same file.
static bool was_rewritten(const JitMap *map, int fd)
{
    char tail[TAIL_BYTES] = "";
    read_tail(map, fd, tail);
    return memcmp(tail, map->tail, TAIL_BYTES) != 0;
}

bool jit_map_update(JitMap *map, int fd, const char *name, GError **error)
{
    struct stat status;
    if (fstat(fd, &status) != 0) {
        g_set_error(error, SYMBOLS_ERROR, SYMBOLS_ERROR_FAILED, "%s: %s", name, g_strerror(errno));
        return false;
    }
    if (status.st_size > MAX_FILE_BYTES)
        return refuse_excess(map, name, error);
    if (status.st_ino != map->inode || was_rewritten(map, fd))
        start_over(map, status.st_ino);
    map->old_offset = map->offset ?: UINT32_MAX;

    unsigned old_count = map->entries->len;
    g_autofree char *buffer = g_malloc(READ_BYTES + 1);
    for (int64_t last = -1; last != map->offset && map->offset < status.st_size;) {
        last = map->offset;
        ssize_t count = TEMP_FAILURE_RETRY(pread(fd, buffer, READ_BYTES, map->offset));
        add_lines(map, buffer, (size_t)MAX(count, 0));
        if (map->entries->len > MAX_ENTRIES)
            return refuse_excess(map, name, error);
    }
    if (map->entries->len > old_count)
        drop_overwritten(map->entries);
    read_tail(map, fd, map->tail);
    return true;
}

static int compare_address(const void *key, const void *element)
{
    uint64_t address = *(const uint64_t *)key;
    const Entry *entry = element;
    return address < entry->start ? -1 : address >= end_of(entry);
}

char *jit_map_find(const JitMap *map, int fd, uint64_t address)
{
    if (!map->entries->len)
        return NULL;
    const Entry *entry =
        bsearch(&address, map->entries->data, map->entries->len, sizeof(Entry), compare_address);
    char name[MAX_NAME_BYTES + 1] = "";
    if (!entry || (entry->has_replaced && entry->name >= map->old_offset) ||
        pread(fd, name, MAX_NAME_BYTES, entry->name) <= 0)
        return NULL;
    size_t length = strcspn(name, "\r\n");
    return length ? g_strndup(name, length) : NULL;
}
