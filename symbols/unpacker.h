// Reads the bytes of a file that may be packed with gzip or xz.
#pragma once

#include "symbols/error.h"

#include <stdint.h>
#include <sys/types.h>

typedef struct Unpacker Unpacker;

// FD and NAME stay the caller's. HEAD is what was already read from FD.
Unpacker *unpacker_new(int fd, const char *name, const void *head, size_t head_size);
void unpacker_free(Unpacker *unpacker);

// The most to ask of the descriptor at once.
void unpacker_set_read_size(Unpacker *unpacker, size_t bytes);

// The most to take from the descriptor, or to give.
void unpacker_set_limit(Unpacker *unpacker, uint64_t bytes);

// Like read(2): 0 at the end, and -1 at a fault. All that precedes a fault is given first.
ssize_t unpacker_read(Unpacker *unpacker, uint8_t *buffer, size_t size, GError **error);

// The bytes taken from the descriptor.
uint64_t unpacker_position(const Unpacker *unpacker);
