// Each line is a reading from a guest. What parses must format, and parse again the same.
#include "guest/change.h"
#include "guest/wire.h"
#include "host/guests/steal/stream.h"

#include <sys/mman.h>
#include <unistd.h>

static void count_reading(G_GNUC_UNUSED const Reading *reading, void *count)
{
    ++*(int64_t *)count;
}

// As it comes from a channel, each whole line is either a reading or counted as dropped.
static void check_stream(const uint8_t *data, size_t size)
{
    int64_t lines = 0, readings = 0;
    for (size_t i = 0; i < size; i++)
        lines += data[i] == '\n';
    int fd = memfd_create("channel", MFD_CLOEXEC);
    g_assert_cmpint(pwrite(fd, data, size, 0), ==, size);
    HelperStream *stream = helper_stream_new(fd, count_reading, &readings);
    while (helper_stream_renew(stream))
        g_main_context_iteration(NULL, true);
    g_assert_cmpint(readings + helper_stream_take_dropped(stream), ==, lines);
    helper_stream_free(stream);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static Reading last, now, again;
    static char line[WIRE_MAX_LINE];
    check_stream(data, size);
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
