#include "symbols/elf_child/functions.h"

#include "symbols/elf_child/plt_x86.h"
#include "symbols/elf_child/symtab.h"
#include "symbols/protocol.h"
#include "symbols/search.h"

#include <libiberty/demangle.h>
#include <stdlib.h>

enum {
    MAX_MANGLED_BYTES = 16384
};

// Like perf, it leaves out the parameters of C++ functions, and the hashes of Rust's.
static void add_name(GVariantBuilder *list, const char *mangled, const char *suffix)
{
    g_autofree char *bare = g_strndup(mangled, strnlen(mangled, MAX_MANGLED_BYTES));
    // A version, as in memcpy@@GLIBC_2.14, is not part of the name. Go has other uses for the sign.
    char *version = strchr(bare, '@');
    if (version && (version[1] == '@' || g_ascii_isupper(version[1])))
        *version = '\0';
    g_autofree char *plain = bare[0] == '_' ? cplus_demangle(bare, DMGL_AUTO) : NULL;
    char name[MAX_FUNCTION_NAME_BYTES + 1];
    g_snprintf(name, sizeof name, "%s%s", plain ?: bare, suffix);
    g_variant_builder_add_value(list, g_variant_new_bytestring(name));
}

static void match_symbols(const NameSources *sources, const uint64_t *addresses, Match *matches,
                          size_t count)
{
    Image *program = sources->program;
    symtab_match(program->elf, SHT_DYNSYM, addresses, matches, count);
    if (!symtab_match(sources->debug->elf, SHT_SYMTAB, addresses, matches, count) &&
        !symtab_match(program->elf, SHT_SYMTAB, addresses, matches, count) &&
        image_mini_debug_info(program))
        symtab_match(program->mini, SHT_SYMTAB, addresses, matches, count);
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

static void add_functions(GVariantBuilder *list, const NameSources *sources, Inlines *inlines,
                          uint64_t address, const Match *match)
{
    const char *target = match->symbol.st_size ? NULL : find_plt_target(sources, address);
    if (target) {
        add_name(list, target, "@plt");
        return;
    }
    const char *names[1 + MAX_INLINE_DEPTH] = { 0 };
    size_t count = inlines ? inlines_find(inlines, address, names, G_N_ELEMENTS(names)) : 0;
    const char *function = match->name ?: names[0];
    if (!function)
        return;
    add_name(list, function, "");
    for (size_t i = 1; i < count; i++) {
        if (names[i])
            add_name(list, names[i], "");
    }
}

static GVariant *name_all(const NameSources *sources, Inlines *inlines, const uint64_t *offsets,
                          size_t count)
{
    g_autofree uint64_t *addresses = g_new0(uint64_t, count + 1);
    for (size_t i = 0; i < count; i++)
        image_address_at(sources->program, offsets[i], &addresses[i]);
    qsort(addresses, count, sizeof *addresses, compare_addresses);
    g_autofree Match *matches = g_new0(Match, count + 1);
    match_symbols(sources, addresses, matches, count);

    GVariantBuilder reply;
    g_variant_builder_init(&reply, G_VARIANT_TYPE(NAME_REPLY));
    for (size_t i = 0; i < count; i++) {
        g_variant_builder_open(&reply, G_VARIANT_TYPE_BYTESTRING_ARRAY);
        uint64_t address;
        const uint64_t *place =
            image_address_at(sources->program, offsets[i], &address)
                ? bsearch(&address, addresses, count, sizeof address, compare_addresses)
                : NULL;
        if (place)
            add_functions(&reply, sources, inlines, address, &matches[place - addresses]);
        g_variant_builder_close(&reply);
    }
    return g_variant_builder_end(&reply);
}

GVariant *functions_reply(const NameSources *sources, const uint64_t *offsets, size_t count)
{
    Inlines *inlines = NULL;
    if (sources->reads_dwarf)
        inlines = image_inlines(sources->debug) ?: image_inlines(sources->program);
    if (!inlines)
        return name_all(sources, NULL, offsets, count);

    // Tenants with equal files share an image, so what one of them lends must not stay.
    inlines_share(inlines, sources->shared ? image_inlines(sources->shared) : NULL);
    GVariant *reply = name_all(sources, inlines, offsets, count);
    inlines_share(inlines, NULL);
    return reply;
}
