#include "host/output/serve/flight_recorder.h"

#include "host/analysis/incident_list.h"
#include "host/output/serve/flight_trigger.h"
#include "host/output/serve/incident_watch.h"
#include "host/recording/serve_folder.h"

#define MARGIN_NS (60 * NS_PER_S)    // kept before and after an incident
#define MAX_SPAN_NS (300 * NS_PER_S) // to which later incidents may draw a file out

enum {
    MAX_NOTED = 16 // incidents of a file, which has the figures of all the others too
};

// A file that is not complete until the time after its last incident is in it too.
typedef struct {
    char *path;
    char *code; // of the incident that it is named for
    Span span;
    GString *note;
    unsigned incident_count;
    unsigned saved_count; // how many of them it had when it was last written
    int64_t next_save_ns; // if it gains more
} Draft;

struct FlightRecorder {
    char *folder;
    int64_t max_bytes;
    Rolling *rolling;
    void (*on_save)(const char *path);
    FlightTrigger *trigger;
    GPtrArray *drafts; // the oldest first
};

int64_t flight_recorder_reach_ns(void)
{
    return MARGIN_NS + MAX_LOOK_GAP_NS + MIN_LOOK_NS + MARGIN_NS;
}

static void draft_free(void *data)
{
    Draft *draft = data;
    g_free(draft->path);
    g_free(draft->code);
    g_string_free(draft->note, true);
    g_free(draft);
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
        .trigger = flight_trigger_new(),
        .drafts = g_ptr_array_new_with_free_func(draft_free),
    };
    return recorder;
}

void flight_recorder_free(FlightRecorder *recorder)
{
    flight_trigger_free(recorder->trigger);
    g_ptr_array_unref(recorder->drafts);
    g_free(recorder->folder);
    g_free(recorder);
}

// One fault may bring many tenants down in turn, and a file for each would soon displace all
// others.
static Draft *find_draft(const FlightRecorder *recorder, const char *code, int64_t end_ns)
{
    for (unsigned i = 0; i < recorder->drafts->len; i++) {
        Draft *draft = recorder->drafts->pdata[i];
        if (g_str_equal(draft->code, code) && end_ns - draft->span.start_ns <= MAX_SPAN_NS)
            return draft;
    }
    return NULL;
}

static Draft *add_draft(FlightRecorder *recorder, Recording *recording, const Table *news)
{
    Span window = recording_window(recording);
    const char *code = table_text(news, 0, "code");
    Figure started_ns = recording_meta_figure(recording, "started_ns");
    int64_t time_ns =
        started_ns < 0 ? g_get_real_time() * 1000 : started_ns + table_figure(news, 0, "start_ns");
    g_autofree char *saved = g_build_filename(recorder->folder, SAVED_FOLDER, NULL);
    Draft *draft = g_new(Draft, 1);
    *draft = (Draft){
        .path = flight_folder_name_file(saved, time_ns / NS_PER_S, code),
        .code = g_strdup(code),
        .span.start_ns = MAX(window.start_ns - MARGIN_NS, rolling_start_ns(recorder->rolling)),
        .note = g_string_new(NULL),
    };
    g_ptr_array_add(recorder->drafts, draft);
    return draft;
}

// Among the first COUNT rows, those with the code and the culprit of ROW.
static size_t count_like(const Table *news, size_t row, size_t count)
{
    size_t like = 0;
    for (size_t other = 0; other < count; other++)
        like += !g_strcmp0(table_text(news, other, "code"), table_text(news, row, "code")) &&
                !g_strcmp0(table_text(news, other, "culprit"), table_text(news, row, "culprit"));
    return like;
}

// Of one fault's victims, only the worst is named. Past the limit, the worst of each window still
// is.
static void note_incident(Draft *draft, const Table *news, size_t row, Span window)
{
    if (count_like(news, row, row) > 0 || (draft->incident_count++ >= MAX_NOTED && row > 0))
        return;
    const char *culprit = table_text(news, row, "culprit");
    size_t others = count_like(news, row, table_length(news)) - 1;
    g_autofree char *times = wall_clock_tell_span(table_clock(news), incident_span(news, row));
    g_string_append_printf(draft->note, "%sFrom %s, %s ", draft->note->len ? " Also: " : "", times,
                           table_text(news, row, "finding"));
    if (others > 0)
        g_string_append_printf(draft->note, "It is the worst of %zu like it. ", others + 1);
    g_string_append_c(draft->note, '(');
    if (culprit)
        g_string_append_printf(draft->note, "culprit %s; ", culprit);
    g_string_append_printf(draft->note, "seen with --from %.2f --to %.2f)",
                           (double)window.start_ns / NS_PER_S, (double)window.end_ns / NS_PER_S);
}

void flight_recorder_add(FlightRecorder *recorder, Recording *recording, const Table *incidents)
{
    g_autoptr(Table) news = flight_trigger_take_news(recorder->trigger, recording, incidents);
    if (table_length(news) == 0)
        return;
    Span window = recording_window(recording);
    int64_t end_ns = window.end_ns + MARGIN_NS;
    Draft *draft = find_draft(recorder, table_text(news, 0, "code"), end_ns)
                       ?: add_draft(recorder, recording, news);
    draft->span.end_ns = end_ns;
    for (size_t row = 0; row < table_length(news); row++)
        note_incident(draft, news, row, window);
}

static bool write_file(FlightRecorder *recorder, const Draft *draft, Recording *recording,
                       GError **error)
{
    return recording_set_periods(recording, draft->span, error) &&
           rolling_extract(recorder->rolling, recording, draft->note->str, draft->path, error) &&
           flight_folder_trim_saved(recorder->folder, recorder->max_bytes, draft->path, error);
}

static bool save(FlightRecorder *recorder, Draft *draft, LiveRecording *live, int64_t end_ns,
                 GError **error)
{
    int64_t cpu_ns = clock_now_ns(CLOCK_THREAD_CPUTIME_ID);
    g_autoptr(Recording) recording = live_recording_open(live, end_ns, error);
    bool is_saved = recording && write_file(recorder, draft, recording, error);
    cpu_ns = clock_now_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns;
    draft->next_save_ns = end_ns + MAX(cpu_ns * CPU_SHARE_DIVISOR, MIN_LOOK_NS);
    if (is_saved && draft->saved_count < draft->incident_count) {
        draft->saved_count = draft->incident_count;
        recorder->on_save(draft->path);
    }
    return is_saved;
}

// An incident is saved at once, in case we do not live to see the time after it. The file is made
// afresh each time, so it is completed early rather than lose any of what it has.
bool flight_recorder_save(FlightRecorder *recorder, LiveRecording *live, int64_t horizon_ns,
                          GError **error)
{
    int64_t end_ns = live_recording_end_ns(live, LIVE_RECORDING_ANY_AGE);
    bool is_saved = true;
    for (unsigned i = 0; i < recorder->drafts->len;) {
        Draft *draft = recorder->drafts->pdata[i];
        bool is_complete = end_ns >= draft->span.end_ns || horizon_ns > draft->span.start_ns;
        bool has_news = draft->saved_count < draft->incident_count;
        if (is_complete || (has_news && end_ns >= draft->next_save_ns))
            is_saved &= save(recorder, draft, live, end_ns, is_saved ? error : NULL);
        if (is_complete)
            g_ptr_array_remove_index(recorder->drafts, i);
        else
            i++;
    }
    return is_saved;
}
