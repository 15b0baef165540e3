#include "host/import/perf_record.h"

#include "symbols/user_state.h"

#include <sys/sysmacros.h>

enum {
    BUILD_ID_BYTES = 20,
    MISC_BUILD_ID_HAS_SIZE = 1 << 15,
    BRANCH_COUNTERS = 1 << 19, // newer than some systems' headers
    FORMAT_LOST = 1 << 4,      // likewise
};

static struct perf_event_header take_header(Bytes *record)
{
    uint64_t word = bytes_u64(record);
    return (struct perf_event_header){ .type = word, .misc = word >> 32, .size = word >> 48 };
}

static unsigned cpumode(struct perf_event_header header)
{
    return header.misc & PERF_RECORD_MISC_CPUMODE_MASK;
}

static bool is_guest(struct perf_event_header header)
{
    return cpumode(header) == PERF_RECORD_MISC_GUEST_KERNEL ||
           cpumode(header) == PERF_RECORD_MISC_GUEST_USER;
}

// Skips a 64-bit field for each of these bits.
static void skip_fields(Bytes *record, uint64_t bits)
{
    for (; bits; bits &= bits - 1)
        bytes_take(record, sizeof(uint64_t));
}

static void take_thread(Bytes *record, TraceThread *thread)
{
    thread->pid = (int32_t)bytes_u32(record);
    thread->tid = (int32_t)bytes_u32(record);
}

// Cuts off the fields that end every record but a sample.
static Bytes take_trailer(const struct perf_event_attr *attr, Bytes *record)
{
    enum {
        FIELDS = PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID |
                 PERF_SAMPLE_CPU | PERF_SAMPLE_IDENTIFIER,
    };
    size_t size = attr->sample_id_all ? 8 * __builtin_popcountll(attr->sample_type & FIELDS) : 0;
    Bytes trailer = *record;
    *record = bytes_take_part(&trailer, record->left - size);
    return trailer;
}

uint64_t perf_record_time(const PerfEvent *source, Bytes record)
{
    uint64_t type = source->attr.sample_type;
    if (take_header(&record).type == PERF_RECORD_SAMPLE)
        skip_fields(&record, type & (PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP));
    else
        record = take_trailer(&source->attr, &record);
    skip_fields(&record, type & PERF_SAMPLE_TID);
    uint64_t time_ns = type & PERF_SAMPLE_TIME ? bytes_u64(&record) : 0;
    return time_ns <= INT64_MAX ? time_ns : 0;
}

static Bytes take_counts(const struct perf_event_attr *attr, Bytes *record)
{
    uint64_t format = attr->read_format;
    uint64_t count = format & PERF_FORMAT_GROUP ? bytes_u64(record) : 1;
    skip_fields(record, format & (PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING));
    size_t size = 8 + 8 * __builtin_popcountll(format & (PERF_FORMAT_ID | FORMAT_LOST));
    return bytes_take_part(record, MIN(count, UINT32_MAX) * size);
}

static void skip_branches(const struct perf_event_attr *attr, Bytes *record)
{
    uint64_t count = bytes_u64(record);
    skip_fields(record, attr->branch_sample_type & PERF_SAMPLE_BRANCH_HW_INDEX);
    bytes_take_array(record, count, attr->branch_sample_type & BRANCH_COUNTERS ? 32 : 24);
}

static void skip_registers(uint64_t mask, Bytes *record)
{
    if (bytes_u64(record) != PERF_SAMPLE_REGS_ABI_NONE)
        skip_fields(record, mask);
}

// From just after the raw data.
static void take_user_state(const struct perf_event_attr *attr, Bytes *record, TraceSample *sample)
{
    uint64_t type = attr->sample_type;
    if (type & PERF_SAMPLE_BRANCH_STACK)
        skip_branches(attr, record);
    uint64_t abi = type & PERF_SAMPLE_REGS_USER ? bytes_u64(record) : PERF_SAMPLE_REGS_ABI_NONE;
    uint64_t mask = abi == PERF_SAMPLE_REGS_ABI_NONE ? 0 : attr->sample_regs_user;
    const void *registers = bytes_take_array(record, __builtin_popcountll(mask), sizeof(uint64_t));
    if (!(type & PERF_SAMPLE_STACK_USER))
        return;
    Bytes stack = bytes_take_part(record, bytes_u64(record));
    uint64_t filled = stack.left ? bytes_u64(record) : 0;
    sample->user_registers = user_state_suits_perf_mask(mask) ? registers : NULL;
    sample->user_abi = abi;
    sample->user_mask = mask;
    sample->user_stack = stack.at;
    sample->user_stack_size = MIN(filled, stack.left);
}

// From just after the user's stack.
static uint64_t take_cgroup(const struct perf_event_attr *attr, Bytes *record)
{
    uint64_t type = attr->sample_type;
    skip_fields(record,
                type & (PERF_SAMPLE_WEIGHT_TYPE | PERF_SAMPLE_DATA_SRC | PERF_SAMPLE_TRANSACTION));
    if (type & PERF_SAMPLE_REGS_INTR)
        skip_registers(attr->sample_regs_intr, record);
    skip_fields(record, type & PERF_SAMPLE_PHYS_ADDR);
    return bytes_u64(record);
}

// Reads a sample up to its counts.
static inline void take_sample_head(const struct perf_event_attr *attr, Bytes *record,
                                    TraceEvent *event)
{
    uint64_t type = attr->sample_type;
    TraceSample *sample = &event->sample;
    skip_fields(record, type & PERF_SAMPLE_IDENTIFIER);
    sample->address = type & PERF_SAMPLE_IP ? bytes_u64(record) : 0;
    if (type & PERF_SAMPLE_TID)
        take_thread(record, &event->current);
    if (type & PERF_SAMPLE_TIME)
        event->time_ns = (int64_t)(bytes_u64(record) & INT64_MAX);
    skip_fields(record, type & (PERF_SAMPLE_ADDR | PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID));
    if (type & PERF_SAMPLE_CPU)
        event->cpu = (int32_t)bytes_u64(record);
    uint64_t fixed_period = attr->freq ? 0 : attr->sample_period;
    sample->period = type & PERF_SAMPLE_PERIOD ? bytes_u64(record) : fixed_period;
}

// Reads a sample up to its raw data, which it returns.
static Bytes take_sample(const struct perf_event_attr *attr, Bytes *record, TraceEvent *event)
{
    uint64_t type = attr->sample_type;
    TraceSample *sample = &event->sample;
    take_sample_head(attr, record, event);
    if (type & PERF_SAMPLE_READ)
        take_counts(attr, record);
    sample->chain_length = type & PERF_SAMPLE_CALLCHAIN ? bytes_u64(record) : 0;
    sample->chain = bytes_take_array(record, sample->chain_length, sizeof(uint64_t));
    return bytes_take_part(record, type & PERF_SAMPLE_RAW ? bytes_u32(record) : 0);
}

Bytes perf_record_raw(const PerfEvent *source, Bytes record)
{
    take_header(&record);
    return take_sample(&source->attr, &record, &(TraceEvent){ 0 });
}

Bytes perf_record_counts(const PerfEvent *source, Bytes record)
{
    const struct perf_event_attr *attr = &source->attr;
    if (!(attr->sample_type & PERF_SAMPLE_READ && attr->read_format & PERF_FORMAT_GROUP &&
          attr->read_format & PERF_FORMAT_ID))
        return (Bytes){ 0 };
    take_header(&record);
    take_sample_head(attr, &record, &(TraceEvent){ 0 });
    return take_counts(attr, &record);
}

bool perf_record_take_count(const PerfEvent *source, Bytes *counts, uint64_t *id, uint64_t *count)
{
    *count = bytes_u64(counts);
    *id = bytes_u64(counts);
    skip_fields(counts, source->attr.read_format & FORMAT_LOST);
    return !counts->is_short;
}

static bool decode_sample(const PerfEvent *source, struct perf_event_header header, Bytes *record,
                          TraceEvent *event)
{
    Bytes raw = take_sample(&source->attr, record, event);
    if (source->attr.sample_type & (PERF_SAMPLE_STACK_USER | PERF_SAMPLE_CGROUP))
        take_user_state(&source->attr, record, &event->sample);
    if (source->attr.sample_type & PERF_SAMPLE_CGROUP)
        event->cgroup_id = take_cgroup(&source->attr, record);
    if (perf_event_is_tracepoint(source))
        return source->tracepoint.kind == TRACE_OTHER ||
               tracepoint_decode(&source->tracepoint, raw.at, raw.left, event);
    event->kind = TRACE_SAMPLE;
    event->sample.event = source->name;
    event->sample.is_guest = is_guest(header);
    event->sample.is_kernel =
        cpumode(header) != PERF_RECORD_MISC_USER && cpumode(header) != PERF_RECORD_MISC_GUEST_USER;
    return true;
}

static void spell_build_id(TraceMap *map, const uint8_t *id, size_t size)
{
    for (size_t i = 0; i < MIN(size, BUILD_ID_BYTES); i++)
        g_snprintf(map->build_id + 2 * i, 3, "%02x", id[i]);
}

static void decode_map(struct perf_event_header header, Bytes *record, TraceEvent *event)
{
    TraceMap *map = &event->map;
    bool is_code = !(header.misc & PERF_RECORD_MISC_MMAP_DATA) && !is_guest(header);
    event->kind = is_code ? TRACE_MAP : TRACE_OTHER;
    take_thread(record, &event->current);
    map->is_kernel = cpumode(header) == PERF_RECORD_MISC_KERNEL;
    map->start = bytes_u64(record);
    map->size = bytes_u64(record);
    map->file_offset = bytes_u64(record);
    if (header.type == PERF_RECORD_MMAP2) {
        Bytes identity = bytes_take_part(record, 4 + BUILD_ID_BYTES);
        if (!(header.misc & PERF_RECORD_MISC_MMAP_BUILD_ID)) {
            uint32_t major = bytes_u32(&identity);
            map->device = makedev(major, bytes_u32(&identity));
            map->inode = bytes_u64(&identity);
        } else if (!identity.is_short) {
            spell_build_id(map, identity.at + 4, identity.at[0]);
        }
        bytes_u64(record); // the protection and the flags
    }
    map->path = bytes_text(record);
}

static void decode_kernel_symbol(Bytes *record, TraceEvent *event)
{
    event->map.start = bytes_u64(record);
    event->map.size = bytes_u32(record);
    if (bytes_number(record, 2) != PERF_RECORD_KSYMBOL_TYPE_BPF)
        return;
    bool is_gone = bytes_number(record, 2) & PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER;
    event->kind = TRACE_KERNEL_SYMBOL;
    event->map.path = is_gone ? "" : bytes_text(record);
}

static void decode_task(Bytes *record, TraceEvent *event)
{
    event->current.pid = (int32_t)bytes_u32(record);
    event->sched.thread.pid = (int32_t)bytes_u32(record);
    event->current.tid = (int32_t)bytes_u32(record);
    event->sched.thread.tid = (int32_t)bytes_u32(record);
}

static void decode_namespaces(Bytes *record, TraceEvent *event)
{
    enum {
        LINK_BYTES = 16
    }; // a device and an inode
    take_thread(record, &event->current);
    if (bytes_u64(record) <= PID_NS_INDEX)
        return;
    bytes_take(record, PID_NS_INDEX * LINK_BYTES + sizeof(uint64_t));
    event->kind = TRACE_NAMESPACES;
    event->pid_namespace = bytes_u64(record);
}

static void decode_sideband(struct perf_event_header header, Bytes *record, TraceEvent *event)
{
    switch (header.type) {
    case PERF_RECORD_MMAP:
    case PERF_RECORD_MMAP2:
        decode_map(header, record, event);
        break;
    case PERF_RECORD_COMM:
        event->kind = TRACE_COMM;
        event->is_exec = header.misc & PERF_RECORD_MISC_COMM_EXEC;
        take_thread(record, &event->current);
        trace_thread_set_comm(&event->current, (const char *)record->at, record->left);
        break;
    case PERF_RECORD_FORK:
    case PERF_RECORD_EXIT:
        event->kind = header.type == PERF_RECORD_FORK ? TRACE_FORK : TRACE_EXIT;
        decode_task(record, event);
        break;
    case PERF_RECORD_LOST:
    case PERF_RECORD_LOST_SAMPLES:
        event->kind = TRACE_LOST;
        skip_fields(record, header.type == PERF_RECORD_LOST); // the id of an event
        event->lost.count = bytes_u64(record);
        break;
    case PERF_RECORD_CGROUP:
        event->kind = TRACE_CGROUP;
        event->cgroup_id = bytes_u64(record);
        event->cgroup_path = bytes_text(record);
        break;
    case PERF_RECORD_KSYMBOL:
        decode_kernel_symbol(record, event);
        break;
    case PERF_RECORD_NAMESPACES:
        decode_namespaces(record, event);
        break;
    default:
        break;
    }
}

static const TraceEvent blank = {
    .cpu = TRACE_UNKNOWN,
    .current = { .tid = TRACE_UNKNOWN, .pid = TRACE_UNKNOWN },
    .map = { 0 },
};

bool perf_record_decode(const PerfEvent *source, Bytes record, TraceEvent *event)
{
    *event = blank;
    Bytes body = record;
    struct perf_event_header header = take_header(&body);
    if (header.type == PERF_RECORD_SAMPLE)
        return decode_sample(source, header, &body, event) && !body.is_short;
    uint64_t type = source->attr.sample_type;
    Bytes trailer = take_trailer(&source->attr, &body);
    event->time_ns = (int64_t)perf_record_time(source, record);
    skip_fields(&trailer, type & (PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID |
                                  PERF_SAMPLE_STREAM_ID));
    if (event->time_ns && type & PERF_SAMPLE_CPU)
        event->cpu = (int32_t)bytes_u32(&trailer);
    decode_sideband(header, &body, event);
    return !body.is_short;
}

bool perf_record_decode_build_id(Bytes record, TraceEvent *event)
{
    *event = blank;
    struct perf_event_header header = take_header(&record);
    bytes_u32(&record); // which machine's it is
    const uint8_t *id = bytes_take(&record, BUILD_ID_BYTES + 4);
    event->map.path = bytes_text(&record);
    if (record.is_short)
        return false;
    event->kind = is_guest(header) ? TRACE_OTHER : TRACE_BUILD_ID;
    spell_build_id(&event->map, id,
                   header.misc & MISC_BUILD_ID_HAS_SIZE ? id[BUILD_ID_BYTES] : BUILD_ID_BYTES);
    return true;
}
