// The functions of one boot of one kernel, with its modules and BPF programs.
#pragma once

#include "symbols/error.h"

#include <stdbool.h>
#include <stdint.h>

typedef struct Kallsyms Kallsyms;

// Reads /proc/kallsyms, or a copy or System.map however it was saved (see text_file.h), a page at
// a time. NAME is for messages. A file that is empty, has only zero addresses or lacks _text gets
// a message of its own. An ELF file gives SYMBOLS_ERROR_IS_ELF: see symbolizer_read_kernel().
Kallsyms *kallsyms_read(int fd, const char *name, GError **error);
Kallsyms *kallsyms_parse(const void *bytes, size_t size, const char *name, GError **error);
void kallsyms_free(Kallsyms *table);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Kallsyms, kallsyms_free)

// That of this host, with its modules.
Kallsyms *kallsyms_read_running(GError **error);

// Builds a table from symbols in any order. TYPE is nm's letter, and MODULE is NULL for the kernel
// itself. Adding fails when the table is full. Sealing makes the checks of kallsyms_read().
Kallsyms *kallsyms_new(void);
bool kallsyms_add(Kallsyms *table, uint64_t address, char type, const char *name,
                  const char *module);
bool kallsyms_add_module(Kallsyms *table, const char *name, uint64_t start, uint64_t size);
bool kallsyms_seal(Kallsyms *table, const char *name, GError **error);

// Reads /proc/modules, which says where each module ends, and names the module of an address that
// has no symbol.
bool kallsyms_read_modules(Kallsyms *table, int fd, const char *name, GError **error);
void kallsyms_parse_modules(Kallsyms *table, const char *text);

// Allows for KASLR: moves the kernel so that SYMBOL lies at ADDRESS. Modules move by themselves, so
// any real move drops them. It fails if there is no such symbol.
bool kallsyms_relocate(Kallsyms *table, const char *symbol, uint64_t address);

// The table owns the strings.
typedef struct {
    const char *function; // NULL if unknown
    const char *module;   // "kernel", or as in "kvm_amd" and "bpf"; NULL if unknown
    uint64_t start;       // of the function
} KernelSymbol;

KernelSymbol kallsyms_find(const Kallsyms *table, uint64_t address);

// The address of one of the kernel's own symbols, code or data, or 0. It searches the whole table.
uint64_t kallsyms_address_of(const Kallsyms *table, const char *name);
