// Each line is a reading from a guest. What parses must format, and parse again the same.
#include "guest/change.h"
#include "guest/wire.h"

#include <glib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static Reading last, now, again;
    static char line[WIRE_MAX_LINE];
    g_autofree char *text = g_strndup((const char *)data, size);
    g_auto(GStrv) lines = g_strsplit(text ?: "", "\n", 0);
    last.boot_id[0] = '\0';
    for (char **each = lines; *each; each++) {
        if (!wire_parse(*each, &now))
            continue;
        line[wire_format(&now, line) - 1] = '\0';
        g_assert_true(wire_parse(line, &again));
        g_assert_cmpmem(now.cpus, now.cpu_count * sizeof *now.cpus, again.cpus,
                        again.cpu_count * sizeof *now.cpus);
        Change change;
        if (change_since(&last, &now, &change) == CHANGE_VALID)
            g_assert_true(change.steal_ms >= 0 && change.busy_ms >= 0 && change.elapsed_ms > 0);
    }
    return 0;
}
