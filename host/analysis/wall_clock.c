#include "host/analysis/wall_clock.h"

char *wall_clock_format(Recording *recording, int64_t time_ns, const char *format)
{
    Figure started_ns = recording_meta_figure(recording, "started_ns");
    g_autoptr(GDateTime) time =
        g_date_time_new_from_unix_local(((double)started_ns + time_ns) / NS_PER_S);
    return started_ns >= 0 && time ? g_date_time_format(time, format) : NULL;
}
