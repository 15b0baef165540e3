#include "tests/fixtures/trace_bytes.h"

#include <glib.h>
#include <stdint.h>

// The input follows the head of a sample, so it begins as that sample's event, place or stack.
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autoptr(GString) trace = g_string_new("worker   701 [001]  1000.000000: ");
    g_string_append_len(trace, (const char *)data, (gssize)size);
    trace_bytes_read(trace->str, trace->len);
    return 0;
}
