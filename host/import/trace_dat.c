// Reads trace.dat through libtracecmd. The library trusts its input, so it runs in a child, which
// sends us the events: a damaged file can then crash or hang only that child.
#include "base/child.h"
#include "host/import/readers.h"
#include "host/import/trace_dat_prepare.h"
#include "host/import/tracepoint.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <trace-cmd.h>
#include <unistd.h>

typedef struct {
    enum {
        MESSAGE_CPU_COUNT,
        MESSAGE_EVENT,
        MESSAGE_ERROR,
        MESSAGE_END
    } kind;
    uint64_t bytes_read;
    union {
        uint32_t cpu_count;
        TraceEvent event;
        char error[256];
    };
} Message;

typedef struct {
    FILE *parent;
    GHashTable *tracepoints; // by format
    Message message;
    GError *error;
} Child;

static void send_message(Child *child, int kind)
{
    child->message.kind = kind;
    if (fwrite(&child->message, sizeof child->message, 1, child->parent) != 1)
        _exit(EXIT_FAILURE);
}

// The child dies unless it calls this again before it has used so much CPU time.
static void wind_watchdog(void)
{
    setitimer(ITIMER_PROF, &(struct itimerval){ .it_value.tv_sec = 10 }, NULL);
}

static bool find_field(void *format, const char *name, FormatField *field)
{
    const struct tep_format_field *found = tep_find_any_field(format, name);
    if (found)
        *field = (FormatField){ found->offset, found->size, found->flags & TEP_FIELD_IS_DYNAMIC,
                                !(found->flags & (TEP_FIELD_IS_POINTER | TEP_FIELD_IS_ARRAY)) };
    return found;
}

static const Tracepoint *find_tracepoint(Child *child, struct tep_event *format)
{
    Tracepoint *tracepoint = g_hash_table_lookup(child->tracepoints, format);
    if (tracepoint)
        return tracepoint;
    tracepoint = g_new(Tracepoint, 1);
    g_hash_table_insert(child->tracepoints, format, tracepoint);
    TracepointFormat fields = { format->name, tep_is_file_bigendian(format->tep), find_field,
                                format };
    return tracepoint_bind(tracepoint, &fields, &child->error) ? tracepoint : NULL;
}

static int send_record(struct tracecmd_input *handle, struct tep_record *record,
                       G_GNUC_UNUSED int position, void *data)
{
    enum {
        WINDING_BYTES = 1 << 20
    };
    Child *child = data;
    TraceEvent *event = &child->message.event;
    if ((child->message.bytes_read += record->size) % WINDING_BYTES < (unsigned)record->size)
        wind_watchdog();
    if (record->missed_events) {
        *event = (TraceEvent){ TRACE_LOST, record->cpu,
                               .lost = { MAX(record->missed_events, 0), .was_overwritten = true } };
        send_message(child, MESSAGE_EVENT);
    }
    struct tep_handle *tep = tracecmd_get_tep(handle);
    struct tep_event *format = tep_find_event_by_record(tep, record);
    const Tracepoint *tracepoint = format && !child->error ? find_tracepoint(child, format) : NULL;
    *event = (TraceEvent){ .cpu = record->cpu,
                           .time_ns = (int64_t)(record->ts & INT64_MAX),
                           .current.pid = TRACE_UNKNOWN };
    if (!tracepoint || !tracepoint_decode(tracepoint, record->data, record->size, event))
        return child->error ? -1 : 0;
    if (!event->current.comm[0] && tep_is_pid_registered(tep, event->current.tid))
        trace_thread_set_comm(&event->current, tep_data_comm_from_pid(tep, event->current.tid),
                              TRACE_COMM_SIZE);
    send_message(child, MESSAGE_EVENT);
    return 0;
}

// The events of instances (`trace-cmd record -B`) are merged with those of the top buffer.
static void send_buffers(Child *child, struct tracecmd_input *top)
{
    g_autoptr(GPtrArray) buffers = g_ptr_array_new();
    g_ptr_array_add(buffers, top);
    for (int i = 0; i < tracecmd_buffer_instances(top); i++) {
        struct tracecmd_input *instance = tracecmd_buffer_instance_handle(top, i);
        if (instance)
            g_ptr_array_add(buffers, instance);
    }
    tracecmd_iterate_events_multi((struct tracecmd_input **)buffers->pdata, (int)buffers->len,
                                  send_record, child);
}

int trace_dat_child_main(G_GNUC_UNUSED char **argv)
{
    Child child = { fdopen(STDIN_FILENO, "w"), g_hash_table_new(NULL, NULL) };
    wind_watchdog();
    struct tracecmd_input *handle = tracecmd_open_fd(CHILD_EXTRA_FD, TRACECMD_FL_LOAD_NO_PLUGINS);
    if (!handle)
        return EXIT_FAILURE;
    child.message.cpu_count = tep_get_cpus(tracecmd_get_tep(handle));
    send_message(&child, MESSAGE_CPU_COUNT);
    send_buffers(&child, handle);
    if (child.error)
        g_strlcpy(child.message.error, child.error->message, sizeof child.message.error);
    send_message(&child, child.error ? MESSAGE_ERROR : MESSAGE_END);
    return fflush(child.parent);
}

static bool receive(FILE *child, TraceInput *input, TraceSink *sink, GError **error)
{
    Message message;
    uint64_t events = 0;
    while (fread(&message, sizeof message, 1, child) == 1) {
        if (message.kind == MESSAGE_ERROR) {
            g_set_error(error, IMPORT_ERROR, 0, "%.*s", (int)sizeof message.error, message.error);
            return false;
        }
        if (message.kind == MESSAGE_CPU_COUNT) {
            sink->count_cpus(sink, message.cpu_count);
            continue;
        }
        if (message.kind == MESSAGE_END || !sink->event(sink, &message.event))
            return true;
        if (++events % 4096 == 0)
            trace_input_show_progress(input, MIN(message.bytes_read, trace_input_size(input)));
    }
    if (events)
        trace_warn(sink, "the file is damaged, and was read only in part");
    else
        g_set_error(error, IMPORT_ERROR, 0,
                    "it is trace.dat, but libtracecmd cannot read it: it is damaged, or compressed "
                    "with something other than zstd" HINT
                    "try `trace-cmd report` where it was made, and import that text");
    return events;
}

bool trace_dat_has_header(Bytes head)
{
    bytes_take(&head, strlen("\x17\x08\x44tracing"));
    return g_ascii_isdigit(bytes_text(&head)[0]);
}

bool trace_dat_read(TraceInput *input, TraceSink *sink, GError **error)
{
    if (!trace_input_size(input) && !trace_input_spool(input, error))
        return false;
    if (!trace_dat_prepare(input, sink, error))
        return false;
    trace_input_seek(input, 0);
    ChildCommand command = { (const char *[]){ TRACE_DAT_CHILD_NAME, NULL }, .is_self = true,
                             .extra_fd =
                                 fcntl(trace_input_fd(input), F_DUPFD_CLOEXEC, CHILD_EXTRA_FD) };
    int socket;
    pid_t pid = child_start_with_socket(command, SOCK_STREAM, &socket, error);
    close(command.extra_fd);
    if (pid < 0)
        return false;
    FILE *child = fdopen(socket, "r");
    bool is_read = receive(child, input, sink, error);
    fclose(child);
    child_end(pid);
    return is_read;
}
