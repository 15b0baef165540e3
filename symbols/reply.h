// Reads the replies of the sandboxed child. A file may have taken it over, so nothing in a reply is
// trusted: what is missing reads as unknown, and what is too long is cut.
#pragma once

#include "symbols/message.h"
#include "symbols/protocol.h"
#include "symbols/symbolizer.h"
#include "symbols/unwind_rule.h"

// What an ELF file says of itself. A string that it lacks is NULL.
typedef struct {
    char *build_id;
    uint32_t crc;
    bool has_symtab;
    bool has_dwarf;
    char *link; // the name of its debug file
    uint32_t link_crc;
    char *shared_path; // of the file in which dwz put the DWARF that it shares with others
    char *shared_build_id;
} ElfFacts;

void elf_facts_clear(ElfFacts *facts);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(ElfFacts, elf_facts_clear)

// The body of the reply to a request of that KIND, or else the child's error.
GVariant *reply_open(RequestKind kind, const Message *reply, GError **error);

// The caller owns what these give. INDEX is that of an offset in the request.
void reply_read_facts(GVariant *reply, ElfFacts *facts);
char **reply_take_functions(ReplyBytes *rest, uint32_t *distance); // of the next offset
UnwindRule reply_read_rule(GVariant *reply, size_t index);
InterpreterFile *reply_read_interpreter(GVariant *reply); // may be NULL
