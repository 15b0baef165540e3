// The requests that the sandboxed child answers. Bodies are GVariants, and each request brings all
// the files it needs, so the child can be replaced at any time.
#pragma once

#include <stdint.h>

#define ELF_CHILD_NAME "virtprof-elf" // its argv[0]

enum {
    ELF_CHILD_SOCKET = 0,
    ELF_CHILD_CPU_SECONDS = 10, // for one request
    ELF_CHILD_MEMORY_BYTES = 512 << 20,
    MAX_FUNCTION_NAME_BYTES = 1024,
    MAX_INLINE_DEPTH = 32,
};

typedef enum {
    REQUEST_DESCRIBE,
    REQUEST_NAME,
    REQUEST_KERNEL,
    REQUEST_UNWIND,
    REQUEST_INTERPRETER,
    REQUEST_KINDS,
} RequestKind;

// A reply's kind is this, or else one more than a SYMBOLS_ERROR code, with the message as its body.
enum {
    REPLY_OK
};

// One file, and whether its CRC is wanted.
#define DESCRIBE_REQUEST "b"
// Its build id, its CRC, whether it has a symbol table and DWARF, the name and CRC in its
// .gnu_debuglink, and the path and build id in its .gnu_debugaltlink.
#define DESCRIBE_REPLY "(ayubbayuayay)"

// The file, then any debug file, then any file that dwz made for it; whether to read DWARF, and the
// offsets.
#define NAME_REQUEST "(bat)"
// For each offset a NameHeader, and then its functions' names, each with its NUL.
#define NAME_REPLY "ay"

typedef struct {
    uint32_t count;
    uint32_t distance; // with no functions, how far the offset lies into the nameless one
} NameHeader;

// One vmlinux.
#define KERNEL_REQUEST "()"
// Lines as in /proc/kallsyms.
#define KERNEL_REPLY "ay"

// One file, and offsets in it.
#define UNWIND_REQUEST "at"
// The bytes of an UnwindRule for each.
#define UNWIND_REPLY "ay"

// One file. The boolean means nothing.
#define INTERPRETER_REQUEST "b"
// The bytes of an InterpreterFile, or none.
#define INTERPRETER_REPLY "ay"
