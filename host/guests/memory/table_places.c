#include "host/guests/memory/table_places.h"

// Before Linux 6.0 the tables follow one another, each aligned to eight bytes: the offsets, their
// base, their count, the names, markers, the tokens, and the tokens' index.
enum {
    ALIGNMENT = 8,
    TOKENS = 256,
    MAX_TOKENS_BYTES = 4096,
    CHUNK_BYTES = 1 << 18,
    SEARCHED_BYTES = 64 << 20,
    MAX_TRIES = 16,
};

// A digit is a token for itself, and comes at the place of its character.
static const char digit_tokens[] = { '0', 0, '1', 0, '2', 0, '3', 0, '4', 0,
                                     '5', 0, '6', 0, '7', 0, '8', 0, '9', 0 };

// The part of the image from _stext on that has been read. What could not be is zeros.
typedef struct {
    uint64_t start;
    char *bytes;
    size_t size;
} Image;

static size_t align(size_t offset)
{
    return (offset + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
}

static bool find_tokens(const Image *image, size_t digits, TablePlaces *places)
{
    size_t end = digits;
    for (int token = '0'; token < TOKENS && end - digits < MAX_TOKENS_BYTES; end++)
        token += !image->bytes[end];
    const uint16_t *index = (const uint16_t *)(image->bytes + align(end));
    if (index[0] != 0 || index['0'] > digits || index['9'] != index['0'] + 18)
        return false;
    places->tokens = image->start + digits - index['0'];
    places->token_index = image->start + align(end);
    return true;
}

// The base is the address of the first function.
static bool find_names(const Image *image, TablePlaces *places)
{
    const uint64_t *words = (const uint64_t *)image->bytes;
    for (size_t i = (places->tokens - image->start) / sizeof *words; i-- > 0;) {
        if (words[i] != image->start)
            continue;
        places->base = image->start + i * sizeof *words;
        places->count = places->base + ALIGNMENT;
        places->names = places->count + ALIGNMENT;
        places->offsets = places->base - align((uint32_t)words[i + 1] * sizeof(int32_t));
        return true;
    }
    return false;
}

static void read_chunk(const GuestMemory *memory, const Vmcoreinfo *info, Image *image)
{
    for (size_t end = image->size + CHUNK_BYTES; image->size < end; image->size += GUEST_PAGE_BYTES)
        guest_memory_read(memory, vmcoreinfo_physical(info, image->start + image->size),
                          image->bytes + image->size, GUEST_PAGE_BYTES);
}

static bool search_image(const GuestMemory *memory, const Vmcoreinfo *info, TablePlaces *places)
{
    g_autofree char *bytes = g_malloc0(SEARCHED_BYTES);
    Image image = { vmcoreinfo_symbol(info, "_stext"), bytes };
    size_t at = 0;
    for (int tries = 0; tries < MAX_TRIES && image.size < SEARCHED_BYTES;) {
        read_chunk(memory, info, &image);
        // A table that starts this close to the end of what was read has to wait for more.
        size_t end = image.size - (size_t)2 * MAX_TOKENS_BYTES;
        for (const char *hit; tries < MAX_TRIES && (hit = memmem(bytes + at, end - at, digit_tokens,
                                                                 sizeof digit_tokens));
             tries++) {
            if (find_tokens(&image, hit - bytes, places) && find_names(&image, places))
                return true;
            at = hit - bytes + 1;
        }
        at = end - sizeof digit_tokens + 1;
    }
    return false;
}

bool table_places_find(const GuestMemory *memory, const Vmcoreinfo *info, TablePlaces *places)
{
    *places = (TablePlaces){ .offsets = vmcoreinfo_symbol(info, "kallsyms_offsets"),
                             .base = vmcoreinfo_symbol(info, "kallsyms_relative_base"),
                             .count = vmcoreinfo_symbol(info, "kallsyms_num_syms"),
                             .names = vmcoreinfo_symbol(info, "kallsyms_names"),
                             .tokens = vmcoreinfo_symbol(info, "kallsyms_token_table"),
                             .token_index = vmcoreinfo_symbol(info, "kallsyms_token_index") };
    return places->names || search_image(memory, info, places);
}
