#include "symbols/elf_child/inlines.h"

#include "symbols/search.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <stdlib.h>

enum {
    MAX_NESTING = 256
};

typedef struct {
    uint64_t start;
    uint64_t end;
    Dwarf_Die die;
} Range;

struct Inlines {
    Dwarf *dwarf;
    GArray *units;         // their ranges; only for files whose .debug_aranges does not answer
    GHashTable *functions; // the ranges of a unit's functions, by the unit
};

Inlines *inlines_new(Elf *elf)
{
    Dwarf *dwarf = dwarf_begin_elf(elf, DWARF_C_READ, NULL);
    if (!dwarf)
        return NULL;
    Inlines *inlines = g_new0(Inlines, 1);
    inlines->dwarf = dwarf;
    inlines->functions = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref);
    return inlines;
}

void inlines_free(Inlines *inlines)
{
    if (!inlines)
        return;
    g_clear_pointer(&inlines->units, g_array_unref);
    g_hash_table_unref(inlines->functions);
    dwarf_end(inlines->dwarf);
    g_free(inlines);
}

void inlines_share(Inlines *inlines, Inlines *shared)
{
    dwarf_setalt(inlines->dwarf, shared ? shared->dwarf : NULL);
}

static void add_ranges(GArray *ranges, Dwarf_Die *die)
{
    Dwarf_Addr base, start, end;
    for (ptrdiff_t next = 0; (next = dwarf_ranges(die, next, &base, &start, &end)) > 0;) {
        // The linker leaves the functions that it dropped at 0 or 1.
        if (start > 1 && start < end)
            g_array_append_vals(ranges, &(Range){ start, end, *die }, 1);
    }
}

static int compare_address(const void *key, const void *element)
{
    uint64_t address = *(const uint64_t *)key;
    const Range *range = element;
    return address < range->start ? -1 : address >= range->end;
}

static bool find_die(const GArray *ranges, uint64_t address, Dwarf_Die *die)
{
    const Range *range =
        ranges->len ? bsearch(&address, ranges->data, ranges->len, sizeof(Range), compare_address)
                    : NULL;
    if (range)
        *die = range->die;
    return range;
}

static bool find_unit(Inlines *inlines, uint64_t address, Dwarf_Die *unit)
{
    if (dwarf_addrdie(inlines->dwarf, address, unit) && dwarf_haspc(unit, address) > 0)
        return true;
    if (!inlines->units) {
        inlines->units = g_array_new(false, false, sizeof(Range));
        for (Dwarf_CU *cursor = NULL;
             dwarf_get_units(inlines->dwarf, cursor, &cursor, NULL, NULL, unit, NULL) == 0;)
            add_ranges(inlines->units, unit);
        g_array_sort(inlines->units, compare_addresses);
    }
    return find_die(inlines->units, address, unit);
}

// Functions may lie in namespaces, in classes, and in the classes of other functions. Most of a C
// unit is types, though, and those hold none.
static bool may_hold_functions(int tag, bool is_c)
{
    return is_c ? tag == DW_TAG_subprogram || tag == DW_TAG_lexical_block
                : tag != DW_TAG_inlined_subroutine && tag != DW_TAG_enumeration_type;
}

static void add_functions(GArray *ranges, Dwarf_Die *parent, bool is_c, int nesting)
{
    Dwarf_Die die;
    if (nesting == MAX_NESTING || dwarf_child(parent, &die) != 0)
        return;
    do {
        int tag = dwarf_tag(&die);
        if (tag == DW_TAG_subprogram)
            add_ranges(ranges, &die);
        if (may_hold_functions(tag, is_c))
            add_functions(ranges, &die, is_c, nesting + 1);
    } while (dwarf_siblingof(&die, &die) == 0);
}

static const GArray *functions_of(Inlines *inlines, Dwarf_Die *unit)
{
    GArray *ranges = g_hash_table_lookup(inlines->functions, unit->cu);
    if (ranges)
        return ranges;
    ranges = g_array_new(false, false, sizeof(Range));
    int language = dwarf_srclang(unit);
    add_functions(ranges, unit, language == DW_LANG_C99 || language == DW_LANG_C11, 0);
    g_array_sort(ranges, compare_addresses);
    g_hash_table_insert(inlines->functions, unit->cu, ranges);
    return ranges;
}

static const char *name_of(Dwarf_Die *die)
{
    static const unsigned kinds[] = { DW_AT_linkage_name, DW_AT_MIPS_linkage_name };
    Dwarf_Attribute attribute;
    // In C, a linkage name is an assembler's alias, and worse than the plain name.
    for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++) {
        const char *name = dwarf_formstring(dwarf_attr_integrate(die, kinds[i], &attribute));
        if (name && (g_str_has_prefix(name, "_Z") || g_str_has_prefix(name, "_R")))
            return name;
    }
    return dwarf_diename(die);
}

// Moves SCOPE to the block or inlined call within it that holds the address.
static bool enter_scope(Dwarf_Die *scope, uint64_t address)
{
    if (dwarf_child(scope, scope) != 0)
        return false;
    do {
        if (dwarf_tag(scope) != DW_TAG_subprogram && dwarf_haspc(scope, address) > 0)
            return true;
    } while (dwarf_siblingof(scope, scope) == 0);
    return false;
}

size_t inlines_find(Inlines *inlines, uint64_t address, const char **names, size_t capacity)
{
    Dwarf_Die unit, scope;
    if (!find_unit(inlines, address, &unit) ||
        !find_die(functions_of(inlines, &unit), address, &scope))
        return 0;
    size_t count = 0;
    names[count++] = name_of(&scope);
    while (count < capacity && enter_scope(&scope, address)) {
        if (dwarf_tag(&scope) == DW_TAG_inlined_subroutine)
            names[count++] = name_of(&scope);
    }
    return count;
}
