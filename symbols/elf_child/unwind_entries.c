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

static void match_entry(const Section *section, const Dwarf_FDE *function,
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
    Dwarf_CFI_Entry entry;
    for (Dwarf_Off at = 0;
         dwarf_next_cfi(section.ident, section.data, true, at, &at, &entry) == 0;) {
        if (!dwarf_cfi_cie_p(&entry))
            match_entry(&section, &entry.fde, addresses, starts, count);
    }
}
