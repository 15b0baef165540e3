// How to get from an address in a guest's kernel to its caller, by the ORC tables of the kernel and
// its modules. They are searched where they lie, and only the answers are kept.
#pragma once

#include "host/guests/memory/kernel_reader.h"

typedef enum {
    ORC_NOT_CODE,  // or the reader had no steps left to find out
    ORC_DEAD_END,  // code that does not tell its caller
    ORC_OUTERMOST, // it has no caller
    ORC_NO_TABLE,  // code that is made at run time, or a kernel that has frame pointers instead
    ORC_CALL,      // the return address lies just below the frame's address
    ORC_REGS,      // a struct pt_regs lies at that address
    ORC_IRET,      // only the end of one, which the CPU pushes
} OrcType;

// What an offset is added to.
typedef enum {
    ORC_FROM_OTHER, // a register that a sample lacks
    ORC_UNCHANGED,
    ORC_FROM_FRAME,
    ORC_FROM_BP,
    ORC_FROM_SP,
    ORC_THROUGH_BP, // the word at that sum
    ORC_THROUGH_SP, // the sum with the word at the stack pointer
} OrcBase;

typedef struct {
    int16_t frame_offset; // these two give the frame's address, which is the caller's stack pointer
    uint8_t frame_base;
    uint8_t type;
    int16_t bp_offset; // and these where the caller's frame pointer was saved
    uint8_t bp_base;
    bool is_interrupt; // the caller was stopped at an instruction, and not in a call
} OrcRule;

// It is good for one boot, until a module is loaded, and belongs to one thread.
typedef struct OrcRules OrcRules;

// NULL if the kernel's tables are of an unknown format.
OrcRules *orc_rules_new(KernelReader *reader);
void orc_rules_free(OrcRules *rules);

// An address that is new takes a step.
OrcRule orc_rules_find(OrcRules *rules, KernelReader *reader, uint64_t address);
