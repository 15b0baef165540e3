// What the resolver tells of an interpreter that it has found in a sampled process.
#pragma once

#include "host/recording/rows.h"
#include "host/resolve/interpreted_stack.h"
#include "symbols/interpreter.h"

enum {
    INTERPRETER_REMINDER_SECONDS = 10 // a process is told of again this often, while it is sampled
};

typedef struct {
    RowId tenant;
    ProcessKeys keys;
    const char *path;
    InterpreterFile file; // with the runtime's address in this process
} FoundInterpreter;

typedef void InterpreterFunc(const FoundInterpreter *found, void *data);
