// Hexadecimal, as symbol tables and build ids spell it.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// Reads a number of up to 64 bits, with or without 0x, and moves TEXT past it.
bool hex_read(const char **text, uint64_t *number);

char *hex_from_bytes(const void *bytes, size_t size);
