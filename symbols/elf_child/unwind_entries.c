#include "symbols/elf_child/unwind_entries.h"

#include "symbols/search.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

typedef struct {
    const unsigned char *ident;
    Elf_Data *data;
    uint64_t address;
} Section;

// An entry begins with these, if it is written in the usual way.
typedef struct {
    int32_t start; // from its own address
    uint32_t size;
} Bounds;

// The encoding of addresses, R, is the last of a common entry's augmentations that have data.
static bool has_usual_encoding(const Section *section, const Dwarf_FDE *function)
{
    Dwarf_CFI_Entry entry;
    Dwarf_Off next;
    if (dwarf_next_cfi(section->ident, section->data, true, function->CIE_pointer, &next, &entry) ||
        !dwarf_cfi_cie_p(&entry))
        return false;
    const Dwarf_CIE *common = &entry.cie;
    return (g_str_has_suffix(common->augmentation, "R") ||
            g_str_has_suffix(common->augmentation, "RS")) &&
           common->augmentation_data_size &&
           common->augmentation_data[common->augmentation_data_size - 1] ==
               (DW_EH_PE_pcrel | DW_EH_PE_sdata4);
}

static void match_function(const Section *section, const Dwarf_FDE *function,
                           const uint64_t *addresses, uint64_t *starts, size_t count)
{
    Bounds bounds;
    if (function->end - function->start < (ptrdiff_t)sizeof bounds)
        return;
    memcpy(&bounds, function->start, sizeof bounds);
    uint64_t start =
        section->address + (function->start - (const uint8_t *)section->data->d_buf) + bounds.start;
    for (size_t i = first_from(addresses, count, start);
         i < count && addresses[i] - start < bounds.size && has_usual_encoding(section, function);
         i++)
        starts[i] = start;
}

// Moves AT on to the next entry. False if there is none at AT.
static bool match_entry(const Section *section, Dwarf_Off *at, const uint64_t *addresses,
                        uint64_t *starts, size_t count)
{
    Dwarf_CFI_Entry entry;
    if (dwarf_next_cfi(section->ident, section->data, true, *at, at, &entry) != 0)
        return false;
    if (!dwarf_cfi_cie_p(&entry))
        match_function(section, &entry.fde, addresses, starts, count);
    return true;
}

// The index in .eh_frame_hdr, in the one form that linkers write. Its numbers count from its start.
typedef struct {
    uint8_t form[4];
    int32_t section;
    uint32_t count;
    struct {
        int32_t start;
        int32_t entry;
    } __attribute__((packed)) rows[]; // by start
} __attribute__((packed)) Index;

static const Index *find_index(const Image *image, uint64_t *address)
{
    static const uint8_t form[] = { 1, DW_EH_PE_pcrel | DW_EH_PE_sdata4, DW_EH_PE_udata4,
                                    DW_EH_PE_datarel | DW_EH_PE_sdata4 };
    Elf_Scn *section = image_section(image, ".eh_frame_hdr");
    const Elf_Data *data = elf_rawdata(section, NULL);
    GElf_Shdr header;
    if (!data || !data->d_buf || data->d_size < sizeof(Index) || !gelf_getshdr(section, &header))
        return NULL;
    const Index *index = data->d_buf;
    *address = header.sh_addr;
    bool is_usual = memcmp(index->form, form, sizeof form) == 0 && index->count &&
                    index->count <= (data->d_size - sizeof *index) / sizeof *index->rows;
    return is_usual ? index : NULL;
}

// The only entry that may cover the place.
static int32_t find_entry(const Index *index, int64_t place)
{
    size_t row = 0;
    for (size_t count = index->count; count > 1; count -= count / 2)
        row += index->rows[row + count / 2].start <= place ? count / 2 : 0;
    return index->rows[row].entry;
}

void unwind_entries_match(const Image *image, const uint64_t *addresses, uint64_t *starts,
                          size_t count)
{
    Elf_Scn *found = image_section(image, ".eh_frame");
    Section section = { (const unsigned char *)elf_getident(image->elf, NULL),
                        elf_rawdata(found, NULL) };
    GElf_Shdr header;
    if (!section.data || !section.data->d_buf || !gelf_getshdr(found, &header))
        return;
    section.address = header.sh_addr;
    uint64_t base;
    const Index *index = find_index(image, &base);
    for (size_t i = 0; index && i < count; i++) {
        Dwarf_Off at = base + find_entry(index, (int64_t)(addresses[i] - base)) - section.address;
        if (at < section.data->d_size)
            match_entry(&section, &at, &addresses[i], &starts[i], 1);
    }
    for (Dwarf_Off at = 0; !index && match_entry(&section, &at, addresses, starts, count);)
        continue;
}
