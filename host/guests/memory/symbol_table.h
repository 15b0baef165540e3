// Decodes the compressed kallsyms tables in a guest kernel's image.
#pragma once

#include "host/guests/memory/vmcoreinfo.h"

typedef struct GuestSymbols GuestSymbols;

// NULL unless the whole table decodes, and agrees with INFO about where _stext is.
GuestSymbols *guest_symbols_read(const GuestMemory *memory, const Vmcoreinfo *info);
void guest_symbols_free(GuestSymbols *symbols);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(GuestSymbols, guest_symbols_free)

// The symbol's address, or 0. A per-CPU variable gives its offset in a CPU's area.
uint64_t guest_symbols_find(const GuestSymbols *symbols, const char *name);

// Appends them all, as /proc/kallsyms would show them.
void guest_symbols_print(const GuestSymbols *symbols, GString *text);

// Appends one such line, unless the name is not fit to be one. MODULE may be NULL.
void guest_symbol_print(GString *text, uint64_t address, char type, const char *name,
                        const char *module);
