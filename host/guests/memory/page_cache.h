// Reads a guest's file from the pages of it that the guest has in memory.
#pragma once

#include "host/guests/memory/kernel_reader.h"

// How many pages the file of this struct inode has there; 0 if that cannot be told.
uint64_t guest_page_cache_count(const KernelReader *reader, uint64_t inode);

// Reads the page at INDEX. It takes a step.
bool guest_page_cache_read(KernelReader *reader, uint64_t inode, uint64_t index, void *to);
