#include "symbols/elf_child/plt_x86.h"

enum {
    MAX_JUMP_BYTES = 11
};

// A stub is "[endbr64] [bnd] jmp *SLOT(%rip)". Returns the slot's address, or 0.
static uint64_t decode_stub(const uint8_t *code, size_t size, uint64_t address)
{
    uint8_t bytes[MAX_JUMP_BYTES] = { 0 };
    memcpy(bytes, code, MIN(size, sizeof bytes));
    size_t at = memcmp(bytes, "\xf3\x0f\x1e\xfa", 4) == 0 ? 4 : 0;
    at += bytes[at] == 0xf2;
    if (bytes[at] != 0xff || bytes[at + 1] != 0x25)
        return 0;
    int32_t distance;
    memcpy(&distance, bytes + at + 2, sizeof distance);
    return address + at + 2 + sizeof distance + (uint64_t)(int64_t)distance;
}

static const char *symbol_name(Elf *elf, size_t table, int index)
{
    Elf_Scn *section = elf_getscn(elf, table);
    GElf_Shdr header;
    GElf_Sym symbol;
    if (!index || !gelf_getshdr(section, &header) ||
        !gelf_getsym(elf_getdata(section, NULL), index, &symbol))
        return NULL;
    return elf_strptr(elf, header.sh_link, symbol.st_name);
}

static bool find_relocation(const Image *image, const char *name, uint64_t slot, PltTarget *target)
{
    Elf_Scn *section = image_section(image, name);
    GElf_Shdr header;
    if (!gelf_getshdr(section, &header))
        return false;
    Elf_Data *data = elf_getdata(section, NULL);
    GElf_Rela entry;
    for (int i = 0; gelf_getrela(data, i, &entry); i++) {
        if (entry.r_offset != slot)
            continue;
        *target = (PltTarget){
            symbol_name(image->elf, header.sh_link, (int)GELF_R_SYM(entry.r_info)),
            GELF_R_TYPE(entry.r_info) == R_X86_64_IRELATIVE ? (uint64_t)entry.r_addend : 0,
        };
        return true;
    }
    return false;
}

static bool find_in_section(const Image *image, Elf_Scn *section, uint64_t address,
                            PltTarget *target)
{
    GElf_Shdr header;
    if (!gelf_getshdr(section, &header) || address - header.sh_addr >= header.sh_size)
        return false;
    const Elf_Data *data = elf_rawdata(section, NULL);
    if (!data || !data->d_buf || data->d_size < header.sh_size)
        return false;
    // Stubs take 8 or 16 bytes, and the section's header does not always say which.
    for (uint64_t size = 8; size <= 16; size *= 2) {
        uint64_t start = (address - header.sh_addr) & ~(size - 1);
        uint64_t slot = decode_stub((const uint8_t *)data->d_buf + start, header.sh_size - start,
                                    header.sh_addr + start);
        if (slot && (find_relocation(image, ".rela.plt", slot, target) ||
                     find_relocation(image, ".rela.dyn", slot, target)))
            return true;
    }
    return false;
}

bool plt_find_target(const Image *image, uint64_t address, PltTarget *target)
{
    static const char *const sections[] = { ".plt", ".plt.sec", ".plt.got", ".iplt" };
    GElf_Ehdr header;
    if (!gelf_getehdr(image->elf, &header) || header.e_machine != EM_X86_64)
        return false;
    for (size_t i = 0; i < G_N_ELEMENTS(sections); i++) {
        if (find_in_section(image, image_section(image, sections[i]), address, target))
            return true;
    }
    return false;
}
