#include "host/output/serve/archive.h"

#include "host/analysis/wall_clock.h"

// The reach is told after this long, then each time that the run is ten times as old, then daily.
#define FIRST_REACH_NS (60 * NS_PER_S)
#define DAY_NS (86400 * NS_PER_S)

struct Archive {
    char *folder;
    int64_t max_bytes;
    Writer *writer;
    void (*on_reach)(const char *text);
    History *history;
    int64_t next_reach_ns;
};

Archive *archive_new(const char *folder, int64_t max_bytes, Writer *writer,
                     void (*on_reach)(const char *text))
{
    Archive *archive = g_new(Archive, 1);
    *archive = (Archive){ g_strdup(folder),
                          max_bytes,
                          writer,
                          on_reach,
                          history_new(folder, flight_folder_history_bytes(max_bytes)),
                          FIRST_REACH_NS };
    return archive;
}

void archive_free(Archive *archive)
{
    history_free(archive->history);
    g_free(archive->folder);
    g_free(archive);
}

bool archive_trim(Archive *archive, GError **error)
{
    return flight_folder_trim_runs(archive->folder, archive->max_bytes, archive->history, error) &&
           history_trim(archive->history, error) &&
           flight_folder_trim_saved(archive->folder, archive->max_bytes, NULL, error);
}

bool archive_keep(Archive *archive, LiveRecording *live, Span span, GError **error)
{
    g_autoptr(Recording) recording = live_recording_open(live, span.end_ns, error);
    return recording && history_keep(archive->history, recording, span, error) &&
           flight_folder_trim_saved(archive->folder, archive->max_bytes, NULL, error);
}

bool archive_tell_reach(Archive *archive, LiveRecording *live, GError **error)
{
    int64_t end_ns = live_recording_end_ns(live, LIVE_RECORDING_ANY_AGE);
    if (end_ns < archive->next_reach_ns)
        return true;
    archive->next_reach_ns += MIN(9 * archive->next_reach_ns, DAY_NS);
    g_autoptr(Recording) recording = live_recording_open(live, end_ns, error);
    Reach reach;
    if (!recording || !history_reach(archive->history, recording, &reach, error))
        return false;
    writer_set_meta(archive->writer, field_figure("reach_ns", reach.length_ns));

    int64_t since_ns = MIN(reach.since_ns, flight_folder_oldest_run_ns(archive->folder));
    g_autofree char *text = g_strdup_printf(
        "%s reaches back to %s, and at this rate will hold about %s", archive->folder,
        wall_clock_spell((WallClock){ since_ns, .needs_date = true }, 0, 0).text,
        units_period(reach.length_ns).text);
    archive->on_reach(text);
    return true;
}
