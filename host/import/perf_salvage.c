// Each layout below is that of 64-bit Linux from 4.3 on. An event gets one only if every record
// looked at fits it, and most of them agree with the records of another event.
#include "host/import/perf_salvage.h"

#include "host/import/perf_record.h"
#include "host/import/perf_stream.h"

enum {
    MAX_RECORDS = 100000,
    MIN_WITNESSES = 8,
    MAX_RAW_BYTES = 128
};

typedef struct {
    PerfEvent *source;
    uint64_t time_ns;
    size_t size;
    uint8_t raw[MAX_RAW_BYTES];
} Witness;

typedef struct {
    PerfEvents *events;
    GArray *witnesses;
    GHashTable *last_run_ns; // by TID, when it was last switched in
    GHashTable *exit_rips;
} Salvage;

static uint64_t field(const Witness *witness, size_t offset, size_t size)
{
    return bytes_number(&(Bytes){ witness->raw + offset, size }, size);
}

static bool is_comm(const Witness *witness, size_t offset)
{
    return memchr(witness->raw + offset, 0, TRACE_COMM_SIZE);
}

// The thread that leaves the CPU is the one that made the record.
static bool fits_switch(const Witness *witness)
{
    return witness->size == 68 && is_comm(witness, 8) && is_comm(witness, 40) &&
           field(witness, 24, 4) == field(witness, 4, 4);
}

static bool note_switch(Salvage *salvage, const Witness *witness)
{
    void *tid = GSIZE_TO_POINTER(field(witness, 56, 4));
    uint64_t known_ns = GPOINTER_TO_SIZE(g_hash_table_lookup(salvage->last_run_ns, tid));
    g_hash_table_insert(salvage->last_run_ns, tid,
                        GSIZE_TO_POINTER(MAX(known_ns, witness->time_ns)));
    return true;
}

static bool fits_wakeup(const Witness *witness)
{
    int32_t priority = (int32_t)field(witness, 28, 4);
    return witness->size == 36 && witness->raw[8] && is_comm(witness, 8) && priority >= -1 &&
           priority < 140 && field(witness, 32, 4) < TRACE_MAX_CPUS;
}

// Another thread is named, and goes on to run.
static bool confirms_wakeup(Salvage *salvage, const Witness *witness)
{
    uint64_t tid = field(witness, 24, 4);
    void *last_run_ns = g_hash_table_lookup(salvage->last_run_ns, GSIZE_TO_POINTER(tid));
    return tid != field(witness, 4, 4) && GPOINTER_TO_SIZE(last_run_ns) > witness->time_ns;
}

static bool fits_exit(const Witness *witness)
{
    uint64_t isa = field(witness, 24, 4);
    return witness->size >= 52 && witness->size <= 76 &&
           (isa == TRACE_ISA_VMX || isa == TRACE_ISA_SVM) && field(witness, 8, 2) <= 0x403;
}

static bool note_exit(Salvage *salvage, const Witness *witness)
{
    g_hash_table_add(salvage->exit_rips, GSIZE_TO_POINTER(field(witness, 16, 8)));
    return field(witness, 16, 8) != 0;
}

static bool fits_entry(const Witness *witness)
{
    return witness->size >= 28 && witness->size <= 36 && field(witness, 8, 4) < TRACE_MAX_CPUS;
}

// The guest goes on from where it left, or from the next instruction.
static bool confirms_entry(Salvage *salvage, const Witness *witness)
{
    enum {
        MAX_INSTRUCTION_BYTES = 15
    };
    uint64_t rip = field(witness, 16, 8);
    for (uint64_t back = 0; back <= MAX_INSTRUCTION_BYTES && back < rip; back++) {
        if (g_hash_table_contains(salvage->exit_rips, GSIZE_TO_POINTER(rip - back)))
            return true;
    }
    return false;
}

typedef struct {
    bool (*fits)(const Witness *witness);
    bool (*confirms)(Salvage *salvage, const Witness *witness);
    Tracepoint tracepoint;
} Layout;

// Each is confirmed by what the one before it has noted.
// clang-format off
static const Layout layouts[] = {
    { fits_switch, note_switch, { TRACE_SWITCH, .fields = {
        [FIELD_OWN_COMM] = { 8, 16 }, [FIELD_OWN_TID] = { 24, 4 }, [FIELD_STATE] = { 32, 8 },
        [FIELD_COMM] = { 40, 16 }, [FIELD_TID] = { 56, 4 } } } },
    { fits_wakeup, confirms_wakeup, { TRACE_WAKING, .fields = {
        [FIELD_OWN_TID] = { 4, 4 }, [FIELD_COMM] = { 8, 16 }, [FIELD_TID] = { 24, 4 },
        [FIELD_CPU] = { 32, 4 } } } },
    { fits_exit, note_exit, { TRACE_KVM_EXIT, .fields = {
        [FIELD_OWN_TID] = { 4, 4 }, [FIELD_REASON] = { 8, 4 }, [FIELD_ISA] = { 24, 4 } } } },
    { fits_entry, confirms_entry, { TRACE_KVM_ENTRY, .fields = {
        [FIELD_OWN_TID] = { 4, 4 }, [FIELD_VCPU_ID] = { 8, 4 } } } },
};
// clang-format on

static bool is_proven(Salvage *salvage, const PerfEvent *event, const Layout *layout)
{
    const Witness *first = (const Witness *)salvage->witnesses->data;
    const Witness *end = first + salvage->witnesses->len;
    size_t count = 0, confirmed = 0;
    for (const Witness *witness = first; witness < end; witness++) {
        if (witness->source == event && !layout->fits(witness))
            return false;
        count += witness->source == event;
    }
    for (const Witness *witness = first; witness < end; witness++)
        confirmed += witness->source == event && layout->confirms(salvage, witness);
    return count >= MIN_WITNESSES && confirmed > count / 2;
}

static bool take_witness(uint32_t type, Bytes record, void *data)
{
    Salvage *salvage = data;
    PerfEvent *source =
        type == PERF_RECORD_SAMPLE ? perf_events_find(salvage->events, record) : NULL;
    if (!source || !perf_event_is_tracepoint(source))
        return true;
    Bytes raw = perf_record_raw(source, record);
    Witness witness = { source, perf_record_time(source, record), raw.left };
    memcpy(witness.raw, raw.at, MIN(raw.left, sizeof witness.raw));
    g_array_append_val(salvage->witnesses, witness);
    return salvage->witnesses->len < MAX_RECORDS;
}

void perf_salvage_formats(TraceInput *input, uint64_t end, PerfEvents *events)
{
    g_autoptr(GArray) witnesses = g_array_sized_new(false, false, sizeof(Witness), 1);
    g_autoptr(GHashTable) last_run_ns = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) exit_rips = g_hash_table_new(NULL, NULL);
    Salvage salvage = { events, witnesses, last_run_ns, exit_rips };
    perf_stream_read(input, end, take_witness, &salvage);
    for (const Layout *layout = layouts; layout < layouts + G_N_ELEMENTS(layouts); layout++) {
        for (unsigned i = 0; i < events->list->len; i++) {
            PerfEvent *event = events->list->pdata[i];
            if (!event->has_format && is_proven(&salvage, event, layout)) {
                event->has_format = true;
                event->tracepoint = layout->tracepoint;
            }
        }
    }
}
