#include "host/guests/symbols/inferred_symbols.h"

#include "symbols/search.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum {
    MAX_COMPARISONS = 200 * 1000 * 1000
};

static const GuestMapping ambiguous;

struct InferredSymbols {
    const uint64_t *addresses;
    size_t count;
    const GuestMapping **found; // by address
    GPtrArray *mappings;        // those that were the first to hold an address
    GStringChunk *strings;
    size_t comparisons;
};

InferredSymbols *inferred_symbols_new(const uint64_t *addresses, size_t count)
{
    InferredSymbols *inferred = g_new0(InferredSymbols, 1);
    inferred->addresses = addresses;
    inferred->count = count;
    inferred->found = g_new0(const GuestMapping *, count);
    inferred->mappings = g_ptr_array_new_with_free_func(g_free);
    inferred->strings = g_string_chunk_new(4096);
    return inferred;
}

void inferred_symbols_free(InferredSymbols *inferred)
{
    g_free(inferred->found);
    g_ptr_array_unref(inferred->mappings);
    g_string_chunk_free(inferred->strings);
    g_free(inferred);
}

static bool agree(const GuestMapping *a, const GuestMapping *b)
{
    return a->key == b->key && a->file_offset - a->start == b->file_offset - b->start;
}

static void claim(InferredSymbols *inferred, const GuestMapping *mapping, size_t first, size_t end)
{
    GuestMapping *kept = NULL;
    for (size_t i = first; i < end; i++) {
        const GuestMapping **found = &inferred->found[i];
        if (!*found && !kept)
            g_ptr_array_add(inferred->mappings, kept = g_memdup2(mapping, sizeof *mapping));
        if (!*found)
            *found = kept;
        else if (!agree(*found, mapping))
            *found = &ambiguous;
    }
    inferred->comparisons += end - first;
}

// "55d0c8a00000-55d0c8a21000 r-xp 00002000 fe:01 131090      /usr/bin/app"
static bool add_line(InferredSymbols *inferred, pid_t pid, const char *line)
{
    GuestMapping mapping = { .pid = pid };
    char rights[5] = "", device[16];
    uint64_t inode;
    int path_at = 0;
    if (sscanf(line, "%" SCNx64 "-%" SCNx64 " %4s %" SCNx64 " %15s %" SCNu64 " %n", &mapping.start,
               &mapping.end, rights, &mapping.file_offset, device, &inode, &path_at) != 6)
        return false;
    size_t first = first_from(inferred->addresses, inferred->count, mapping.start);
    size_t end = first_from(inferred->addresses, inferred->count, mapping.end);
    if (rights[2] != 'x' || first >= end)
        return true;

    mapping.path = g_string_chunk_insert_const(inferred->strings, line + path_at);
    mapping.is_file = mapping.path[0] == '/';
    bool is_private = !mapping.is_file && !g_str_equal(mapping.path, "[vdso]");
    g_autofree char *key = is_private
                               ? g_strdup_printf("%d", pid)
                               : g_strdup_printf("%s %" PRIu64 " %s", device, inode, mapping.path);
    mapping.key = g_string_chunk_insert_const(inferred->strings, key);
    claim(inferred, &mapping, first, end);
    return inferred->comparisons <= MAX_COMPARISONS;
}

bool inferred_symbols_add(InferredSymbols *inferred, pid_t pid, char *maps)
{
    for (char *line, *rest = NULL; (line = strtok_r(maps, "\r\n", &rest)); maps = NULL)
        if (!add_line(inferred, pid, line))
            return false;
    return true;
}

const GuestMapping *inferred_symbols_find(const InferredSymbols *inferred, size_t index)
{
    return inferred->found[index] == &ambiguous ? NULL : inferred->found[index];
}
