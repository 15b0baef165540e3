// Reads the table of functions that every Go program carries for its own stack traces, and that
// stripping leaves alone: the "pclntab" of Go 1.18 and later, for 64 bits. It may be forged.
#pragma once

#include "symbols/elf_child/image.h"

typedef struct {
    const uint8_t *data;
    size_t size;
} GoBytes;

typedef struct {
    uint64_t address;
    GoBytes bytes;
} GoSegment;

enum {
    GO_MAX_SEGMENTS = 8,
};

// It points into the program's bytes, and owns nothing. One of zeroes has no functions.
typedef struct GoTable {
    const struct GoLayout *layout;
    uint64_t text; // the address from which functions' entries count
    GoBytes index; // each function's entry, and the offset of its record
    GoBytes records;
    GoBytes names;
    GoBytes pc_values; // tables that give a value for each instruction of a function
    GoBytes func_data; // where the trees of inlined calls lie; empty if they were not found
} GoTable;

// It is quick for a file that is not Go's.
GoTable go_table_of_image(const Image *image);

// The same for a program whose runtime describes its module somewhere in VARIABLES.
GoTable go_table_find(const GoSegment segments[GO_MAX_SEGMENTS], GoBytes variables);

// Gives the function at ADDRESS and those inlined there, outermost first, and returns how many. If
// they do not fit, the innermost are left out.
size_t go_table_name(const GoTable *table, uint64_t address, const char **names, size_t capacity);

typedef struct {
    uint32_t sp_delta; // from the stack pointer up to the return address
    bool is_outermost;
    bool writes_sp; // it may have switched stacks, so only the frame pointer leads on
} GoFrame;

// False if ADDRESS is not in Go's code.
bool go_table_frame(const GoTable *table, uint64_t address, GoFrame *frame);
