// The input is /proc/PID/numa_maps, in which a tenant chooses the names of files.
#include "host/collect/memory/page_walks.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autofree char *text = g_strndup((const char *)data, size);
    g_autoptr(GArray) nodes = numa_maps_parse(text);
    for (unsigned i = 0; i < nodes->len; i++)
        g_assert_cmpint(g_array_index(nodes, Figure, i), >=, 0);
    return 0;
}
