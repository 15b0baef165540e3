#include "tests/fixtures/trace_bytes.h"

#include <glib.h>
#include <stdint.h>

// The input goes after the bytes that choose its reader.
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autoptr(GString) trace = g_string_new("#\n");
    g_string_append_len(trace, (const char *)data, (gssize)size);
    trace_bytes_read(trace->str, trace->len);
    return 0;
}
