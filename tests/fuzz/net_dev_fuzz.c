// The input is /proc/net/dev.
#include "host/collect/nets/net_dev.h"

#include <glib.h>
#include <stdint.h>

static void check_name(const char *name, G_GNUC_UNUSED const struct rtnl_link_stats64 *stats,
                       G_GNUC_UNUSED void *data)
{
    g_assert_null(strpbrk(name, ":\n"));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autofree char *text = g_strndup((const char *)data, size);
    net_dev_parse(text, check_name, NULL);
    return 0;
}
