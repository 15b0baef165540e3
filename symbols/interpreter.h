// What has to be known of an interpreter to walk its stacks from outside. The sandboxed child reads
// it from the interpreter's ELF file, and BPF uses it. It may hold any values, since they only say
// where to read in the memory of a process that runs that file.
#pragma once

#include <linux/types.h>

typedef enum {
    INTERPRETER_NONE,
    INTERPRETER_PYTHON,
} InterpreterKind;

// Offsets in CPython's structs, each named for its struct and its field.
typedef struct {
    __u32 minor; // of the version
    __u32 runtime_interpreters;
    __u32 interpreter_next;
    __u32 interpreter_threads;
    __u32 thread_next;
    __u32 thread_id;
    __u32 thread_cframe;   // up to 3.12
    __u32 cframe_previous; // up to 3.11
    __u32 current_frame;   // in the cframe for 3.11 and 3.12, else in the thread
    __u32 frame_previous;
    __u32 frame_code;
    __u32 frame_mark; // is_entry in 3.11, and then owner
    __u32 code_name;  // from 3.11 the qualified one, with the class
    __u32 code_file;
    __u32 object_type;
    __u32 type_name;
    __u32 string_length;
    __u32 string_state;
    __u32 string_kind_bit; // within the state
    __u32 string_ascii;    // where the characters start, if all are ASCII
    __u32 string_compact;  // and otherwise
} PythonLayout;

typedef struct {
    __u64 kind;    // an InterpreterKind
    __u64 runtime; // the address of the state from which its threads are found; 0 if unknown
    union {
        PythonLayout python;
    };
} Interpreter;

// What an ELF file says of the interpreter in it.
typedef struct {
    Interpreter interpreter; // its runtime's address counts from that of the code below
    __u64 code_offset;       // in the file, of code that the interpreter's stacks pass through
    char name[48]; // of an interpreter that cannot be walked, as "Python 3.16"; else empty
} InterpreterFile;
