// An open ELF file. Those that were costly to read are kept for later requests.
#pragma once

#include "symbols/elf_child/call_frames.h"
#include "symbols/elf_child/inlines.h"
#include "symbols/file_identity.h"

#include <gelf.h>

typedef struct {
    int fd;
    Elf *elf;
    GHashTable *sections; // by name
    FileIdentity identity;
    bool is_local;
    char *build_id; // NULL if there is none
    bool has_dwarf;
    int64_t used_us;
    bool has_rested;         // since then, and so has given back its pages
    uint64_t unpacked_bytes; // of memory, that the parts below take
    struct GoTable *go_table;
    CallFrames *call_frames;
    Inlines *inlines;
    GByteArray *mini_bytes;
    Elf *mini;
} Image;

// FD stays the caller's. The image lasts until the next image_trim_cache().
Image *image_open(int fd, GError **error);

// Closes the files that are cheap to open again, those not used lately, and those that do not fit.
// Returns whether any are left.
bool image_trim_cache(void);

Elf_Scn *image_section(const Image *image, const char *name);

// Gives back the pages of a large file that have been read, which count as our memory until then.
void image_trim_pages(const Image *image);

// The address that the file was linked to have at OFFSET.
bool image_address_at(const Image *image, uint64_t offset, uint64_t *address);

// It is read on first use, and has no functions unless the file is Go's.
const struct GoTable *image_go_table(Image *image);

// These are read on first use, and are NULL if the file has none.
CallFrames *image_call_frames(Image *image);
Inlines *image_inlines(Image *image);
Elf *image_mini_debug_info(Image *image);
