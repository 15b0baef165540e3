// Looks addresses up in symbol tables. A profile asks about few of a file's functions, so one pass
// over the table for a sorted batch of addresses costs less than sorting it, and keeps nothing.
#pragma once

#include <gelf.h>
#include <glib.h>
#include <stdbool.h>

typedef struct {
    const char *name; // NULL while there is none; the file owns it
    GElf_Sym symbol;
} Match;

// Improves each match with the file's table of that TYPE, SHT_SYMTAB or SHT_DYNSYM. ADDRESSES rise,
// and there is at least one. Returns whether there is such a table.
bool symtab_match(Elf *elf, unsigned type, const uint64_t *addresses, Match *matches, size_t count);

// Whether the table of that TYPE defines the name.
bool symtab_find(Elf *elf, unsigned type, const char *name, GElf_Sym *symbol);

// The symbols of a vmlinux, as lines of /proc/kallsyms, or NULL if it has none or too many.
GString *symtab_list(Elf *elf, size_t max_bytes);
