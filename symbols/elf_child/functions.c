#include "symbols/elf_child/functions.h"

#include "symbols/elf_child/go_table.h"
#include "symbols/elf_child/plt_x86.h"
#include "symbols/elf_child/symtab.h"
#include "symbols/elf_child/unwind_entries.h"
#include "symbols/protocol.h"
#include "symbols/search.h"

#include <libiberty/demangle.h>
#include <stdlib.h>

enum {
    MAX_MANGLED_BYTES = 16384
};

// Like perf, it leaves out the parameters of C++ functions, and the hashes of Rust's.
static void add_name(GString *reply, const char *mangled, const char *suffix)
{
    g_autofree char *bare = g_strndup(mangled, strnlen(mangled, MAX_MANGLED_BYTES));
    // A version, as in memcpy@@GLIBC_2.14, is not part of the name. Go has other uses for the sign.
    char *version = strchr(bare, '@');
    if (version && (version[1] == '@' || g_ascii_isupper(version[1])))
        *version = '\0';
    g_autofree char *plain = bare[0] == '_' ? cplus_demangle(bare, DMGL_AUTO) : NULL;
    size_t end = reply->len + MAX_FUNCTION_NAME_BYTES;
    g_string_append(g_string_append(reply, plain ?: bare), suffix);
    g_string_append_c(g_string_truncate(reply, end), '\0');
}

static void match_symbols(const NameSources *sources, const uint64_t *addresses, Match *matches,
                          size_t count)
{
    Image *program = sources->program;
    if (!symtab_match(sources->debug->elf, SHT_SYMTAB, addresses, matches, count) &&
        !symtab_match(program->elf, SHT_SYMTAB, addresses, matches, count) &&
        image_mini_debug_info(program))
        symtab_match(program->mini, SHT_SYMTAB, addresses, matches, count);
    // A whole symbol table has all that the dynamic one has.
    size_t matched = 0;
    while (matched < count && matches[matched].symbol.st_size)
        matched++;
    if (matched < count)
        symtab_match(program->elf, SHT_DYNSYM, addresses, matches, count);
}

static const char *find_plt_target(const NameSources *sources, uint64_t address)
{
    PltTarget target;
    if (!plt_find_target(sources->program, address, &target))
        return NULL;
    Match match = { target.name };
    if (target.resolver)
        match_symbols(sources, &target.resolver, &match, 1);
    return match.name;
}

// What is known of a batch of addresses, which rise. The costly parts are read once one needs them.
typedef struct {
    const NameSources *sources;
    const uint64_t *addresses;
    size_t count;
    Match *matches;
    Inlines *inlines;
    uint64_t *starts; // of their functions, or 0
} Lookup;

static const Match *find_symbol(Lookup *lookup, size_t index)
{
    const NameSources *sources = lookup->sources;
    if (lookup->matches)
        return &lookup->matches[index];
    lookup->matches = g_new0(Match, lookup->count);
    match_symbols(sources, lookup->addresses, lookup->matches, lookup->count);
    if (sources->reads_dwarf)
        lookup->inlines = image_inlines(sources->debug) ?: image_inlines(sources->program);
    if (lookup->inlines)
        inlines_share(lookup->inlines, sources->shared ? image_inlines(sources->shared) : NULL);
    return &lookup->matches[index];
}

// How far the address lies into its function, or 0 if that is not known.
static uint64_t find_distance(Lookup *lookup, size_t index)
{
    if (!lookup->starts) {
        lookup->starts = g_new0(uint64_t, lookup->count);
        unwind_entries_match(lookup->sources->program, lookup->addresses, lookup->starts,
                             lookup->count);
    }
    return lookup->starts[index] ? lookup->addresses[index] - lookup->starts[index] : 0;
}

static void lookup_clear(Lookup *lookup)
{
    // Tenants with equal files share an image, so what one of them lends must not stay.
    if (lookup->inlines)
        inlines_share(lookup->inlines, NULL);
    g_free(lookup->matches);
    g_free(lookup->starts);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Lookup, lookup_clear)

// Go's table comes first, so that a program has the same names whether or not it is stripped.
// Returns how many names it added.
static uint32_t add_functions(GString *reply, Lookup *lookup, size_t index)
{
    uint64_t address = lookup->addresses[index];
    const char *names[1 + MAX_INLINE_DEPTH] = { 0 };
    size_t count = go_table_name(image_go_table(lookup->sources->program), address, names,
                                 G_N_ELEMENTS(names));
    if (!count) {
        const Match *match = find_symbol(lookup, index);
        const char *target =
            match->symbol.st_size ? NULL : find_plt_target(lookup->sources, address);
        if (target) {
            add_name(reply, target, "@plt");
            return 1;
        }
        if (lookup->inlines)
            count = inlines_find(lookup->inlines, address, names, G_N_ELEMENTS(names));
        names[0] = match->name ?: names[0];
    }
    uint32_t added = 0;
    for (size_t i = 0; names[0] && i < MAX(count, 1); i++) {
        if (names[i])
            add_name(reply, names[i], "");
        added += names[i] != NULL;
    }
    return added;
}

GBytes *functions_reply(const NameSources *sources, const uint64_t *offsets, size_t count)
{
    g_autofree uint64_t *addresses = g_new0(uint64_t, count + 1);
    for (size_t i = 0; i < count; i++)
        image_address_at(sources->program, offsets[i], &addresses[i]);
    qsort(addresses, count, sizeof *addresses, compare_addresses);
    g_auto(Lookup) lookup = { sources, addresses, count };

    GString *reply = g_string_new(NULL);
    for (size_t i = 0; i < count; i++) {
        NameHeader header = { 0 };
        size_t start = reply->len;
        g_string_set_size(reply, start + sizeof header);
        uint64_t address;
        if (image_address_at(sources->program, offsets[i], &address)) {
            size_t index = first_from(addresses, count, address);
            header.count = add_functions(reply, &lookup, index);
            header.distance = header.count ? 0 : (uint32_t)find_distance(&lookup, index);
        }
        memcpy(reply->str + start, &header, sizeof header);
    }
    return g_string_free_to_bytes(reply);
}
