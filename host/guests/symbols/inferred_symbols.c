#include "host/guests/symbols/inferred_symbols.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum {
    MAX_COMPARISONS = 200 * 1000 * 1000
};

static const GuestMapping ambiguous;

struct GuestMeanings {
    const uint64_t *addresses;
    size_t count;
    const GuestMapping **found; // by address
    GPtrArray *mappings;        // those that were the first to hold an address
    GStringChunk *strings;
    size_t comparisons;
};

GuestMeanings *guest_meanings_new(const uint64_t *addresses, size_t count)
{
    GuestMeanings *meanings = g_new0(GuestMeanings, 1);
    meanings->addresses = addresses;
    meanings->count = count;
    meanings->found = g_new0(const GuestMapping *, count);
    meanings->mappings = g_ptr_array_new_with_free_func(g_free);
    meanings->strings = g_string_chunk_new(4096);
    return meanings;
}

void guest_meanings_free(GuestMeanings *meanings)
{
    if (!meanings)
        return;
    g_free(meanings->found);
    g_ptr_array_unref(meanings->mappings);
    g_string_chunk_free(meanings->strings);
    g_free(meanings);
}

static size_t first_at_or_above(const GuestMeanings *meanings, uint64_t address)
{
    size_t low = 0, high = meanings->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (meanings->addresses[middle] < address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static bool agree(const GuestMapping *a, const GuestMapping *b)
{
    return a->key == b->key && a->file_offset - a->start == b->file_offset - b->start;
}

static void claim(GuestMeanings *meanings, const GuestMapping *mapping, size_t first, size_t end)
{
    GuestMapping *kept = NULL;
    for (size_t i = first; i < end; i++) {
        const GuestMapping **found = &meanings->found[i];
        if (!*found && !kept)
            g_ptr_array_add(meanings->mappings, kept = g_memdup2(mapping, sizeof *mapping));
        if (!*found)
            *found = kept;
        else if (!agree(*found, mapping))
            *found = &ambiguous;
    }
    meanings->comparisons += end - first;
}

// "55d0c8a00000-55d0c8a21000 r-xp 00002000 fe:01 131090      /usr/bin/app"
static bool add_line(GuestMeanings *meanings, pid_t pid, const char *line)
{
    GuestMapping mapping = { .pid = pid };
    char rights[5] = "", device[16];
    uint64_t inode;
    int path_at = 0;
    if (sscanf(line, "%" SCNx64 "-%" SCNx64 " %4s %" SCNx64 " %15s %" SCNu64 " %n", &mapping.start,
               &mapping.end, rights, &mapping.file_offset, device, &inode, &path_at) != 6)
        return false;
    size_t first = first_at_or_above(meanings, mapping.start);
    size_t end = first_at_or_above(meanings, mapping.end);
    if (rights[2] != 'x' || first >= end)
        return true;

    mapping.path = g_string_chunk_insert_const(meanings->strings, line + path_at);
    mapping.is_file = mapping.path[0] == '/';
    bool is_private = !mapping.is_file && !g_str_equal(mapping.path, "[vdso]");
    g_autofree char *key = is_private
                               ? g_strdup_printf("%d", pid)
                               : g_strdup_printf("%s %" PRIu64 " %s", device, inode, mapping.path);
    mapping.key = g_string_chunk_insert_const(meanings->strings, key);
    claim(meanings, &mapping, first, end);
    return meanings->comparisons <= MAX_COMPARISONS;
}

bool guest_meanings_add(GuestMeanings *meanings, pid_t pid, char *maps)
{
    for (char *line, *rest = NULL; (line = strtok_r(maps, "\r\n", &rest)); maps = NULL)
        if (!add_line(meanings, pid, line))
            return false;
    return true;
}

const GuestMapping *guest_meanings_find(const GuestMeanings *meanings, size_t index)
{
    return meanings->found[index] == &ambiguous ? NULL : meanings->found[index];
}
