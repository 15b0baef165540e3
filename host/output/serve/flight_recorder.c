#include "host/output/serve/flight_recorder.h"

#include "host/output/serve/flight_trigger.h"

#define MARGIN_NS (60 * NS_PER_S) // kept before and after a finding

struct FlightRecorder {
    char *folder;
    int64_t max_bytes;
    Rolling *rolling;
    void (*on_save)(const char *path);
    FlightTrigger trigger;

    // The latest incident, until the time after it has been saved too.
    char *path;
    char *note;
    Span span;
};

int64_t flight_recorder_reach_ns(void)
{
    return MARGIN_NS + MAX_LOOK_GAP_NS + MIN_LOOK_NS + MARGIN_NS;
}

FlightRecorder *flight_recorder_new(const char *folder, int64_t max_bytes, Rolling *rolling,
                                    void (*on_save)(const char *path))
{
    FlightRecorder *recorder = g_new(FlightRecorder, 1);
    *recorder = (FlightRecorder){
        .folder = g_strdup(folder),
        .max_bytes = max_bytes,
        .rolling = rolling,
        .on_save = on_save,
        .trigger = flight_trigger_make(),
    };
    return recorder;
}

void flight_recorder_free(FlightRecorder *recorder)
{
    flight_trigger_clear(&recorder->trigger);
    g_free(recorder->folder);
    g_free(recorder->path);
    g_free(recorder->note);
    g_free(recorder);
}

static bool save(FlightRecorder *recorder, Recording *recording, GError **error)
{
    return recording_set_window(recording, recorder->span, error) &&
           rolling_extract(recorder->rolling, recording, recorder->note, recorder->path, error) &&
           flight_folder_trim_saved(recorder->folder, recorder->max_bytes, recorder->path, error);
}

// The incident is saved at once, in case we do not live to see the time after it.
static bool begin_incident(FlightRecorder *recorder, Recording *recording, const Table *finding,
                           GError **error)
{
    Span window = recording_window(recording);
    recorder->path = flight_folder_name_saved(recorder->folder, table_text(finding, 0, "code"));
    recorder->note =
        g_strdup_printf("%s (seen with --from %.0f --to %.0f)", table_text(finding, 0, "finding"),
                        (double)window.start_ns / 1e9, (double)window.end_ns / 1e9);
    recorder->span = (Span){ MAX(window.start_ns - MARGIN_NS, rolling_start_ns(recorder->rolling)),
                             window.end_ns + MARGIN_NS };
    if (!save(recorder, recording, error))
        return false;
    recorder->on_save(recorder->path);
    return true;
}

static bool end_incident(FlightRecorder *recorder, LiveRecording *live, GError **error)
{
    g_autoptr(Recording) recording =
        live_recording_open(live, live_recording_end_ns(live, LIVE_RECORDING_ANY_AGE), error);
    bool is_saved = recording && save(recorder, recording, error);
    g_clear_pointer(&recorder->path, g_free);
    g_clear_pointer(&recorder->note, g_free);
    return is_saved;
}

bool flight_recorder_watch(FlightRecorder *recorder, LiveRecording *live, int64_t horizon_ns,
                           GError **error)
{
    int64_t end_ns = live_recording_end_ns(live, LIVE_RECORDING_ANY_AGE);
    if (!recorder->path && flight_trigger_is_due(&recorder->trigger, end_ns, horizon_ns)) {
        g_autoptr(Recording) recording = live_recording_open(live, end_ns, error);
        if (!recording)
            return false;
        g_autoptr(Table) finding = flight_trigger_look(&recorder->trigger, recording,
                                                       rolling_start_ns(recorder->rolling), error);
        if (!finding ||
            (table_length(finding) > 0 && !begin_incident(recorder, recording, finding, error)))
            return false;
    }
    // The file is made afresh, so it is completed early rather than lose any of what it has.
    bool is_complete = end_ns >= recorder->span.end_ns || horizon_ns > recorder->span.start_ns;
    return !recorder->path || !is_complete || end_incident(recorder, live, error);
}

bool flight_recorder_finish(FlightRecorder *recorder, LiveRecording *live, GError **error)
{
    return !recorder->path || end_incident(recorder, live, error);
}
