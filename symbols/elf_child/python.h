// Recognizes CPython's program or library, and finds the layout of its structs.
#pragma once

#include "symbols/elf_child/image.h"
#include "symbols/interpreter.h"

// False if the file is not CPython. FILE starts as zeros.
bool python_describe(const Image *image, InterpreterFile *file);
