// Asks DWARF which functions hold an address. Only the units that are asked about are read.
#pragma once

#include <glib.h>
#include <libelf.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct Inlines Inlines;

// NULL if the file's DWARF cannot be read. ELF must outlive the result.
Inlines *inlines_new(Elf *elf);
void inlines_free(Inlines *inlines);

// Lends the file in which dwz put what this one shares with others, or with NULL takes it back.
void inlines_share(Inlines *inlines, Inlines *shared);

// Gives the mangled names of the function at ADDRESS and of those inlined there, outermost first.
// The file owns them, and one that it lacks is NULL. Returns how many there are.
size_t inlines_find(Inlines *inlines, uint64_t address, const char **names, size_t capacity);
