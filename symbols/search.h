// Sorting and searching by address.
#pragma once

#include <stddef.h>
#include <stdint.h>

// Orders addresses, or structs that start with one.
static inline int compare_addresses(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return a < b ? -1 : a > b;
}

// How many of COUNT rising keys are at or below ADDRESS. They lie STRIDE bytes apart.
static inline size_t count_up_to(const uint64_t *keys, size_t count, size_t stride,
                                 uint64_t address)
{
    // No branch depends on a key, since half of those would be mispredicted.
    size_t low = 0, step = stride / sizeof *keys;
    for (; count > 1; count -= count / 2)
        low += keys[(low + count / 2 - 1) * step] <= address ? count / 2 : 0;
    return low + (count && keys[low * step] <= address);
}

// The index of the first of some rising addresses that is at or above START.
static inline size_t first_from(const uint64_t *addresses, size_t count, uint64_t start)
{
    return start ? count_up_to(addresses, count, sizeof *addresses, start - 1) : 0;
}
