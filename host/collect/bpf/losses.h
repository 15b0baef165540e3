// What a BPF program could not keep, as a row of the `quality` view.
#pragma once

#include "host/recording/writer.h"

#include <linux/types.h>

// Moves the count from one of the program's globals to the row WHAT.
// NOLINTNEXTLINE(readability-non-const-parameter): it is written.
static inline void losses_take(Writer *writer, const char *what, __u64 *counter)
{
    Figure count = (Figure)__atomic_exchange_n(counter, 0, __ATOMIC_RELAXED);
    if (count > 0)
        writer_count(writer, what, count);
}
