#include "mapping/libvirt_child.h"

#include "base/clock.h"
#include "mapping/kernel_file.h"
#include "mapping/libvirt_message.h"

#include <dlfcn.h>
#include <libvirt/libvirt.h>
#include <libvirt/virterror.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    MAX_XML_BYTES = 2 << 20,
    STUCK_MONITOR_MS = 200,
};

// A call that reaches a QEMU which hangs never returns, and holds one of the daemon's 20 workers.
// Since no call is ever given up and made again, these threads bound how many we can hold.
static const int thread_counts[LIBVIRT_REQUESTS] = {
    [LIBVIRT_DESCRIBE] = 1, // it also reads states, which so stay in order
    [LIBVIRT_GET_JOB] = 1,
    [LIBVIRT_GET_DISKS] = 2,
};

static void *library;
static virConnectPtr connection;
static GThreadPool *pools[LIBVIRT_REQUESTS];

// The daemon's CPU time while it had a call of ours. Its other clients may have caused some.
static struct {
    GMutex lock;
    bool has_clock;
    clockid_t clock;
    int64_t counted_until_ns;
    int64_t total_ns;
} daemon_cpu;

static void send_message(LibvirtMessage *message, const char *uuid, const char *text)
{
    g_strlcpy(message->uuid, uuid, sizeof message->uuid);
    message->time_ns = message->time_ns ?: clock_now_ns(CLOCK_MONOTONIC);
    message->daemon_cpu_ns = __atomic_load_n(&daemon_cpu.total_ns, __ATOMIC_RELAXED);
    libvirt_message_send(STDIN_FILENO, message, text, 0);
}

#define SEND(uuid, text, ...) send_message(&(LibvirtMessage){ __VA_ARGS__ }, uuid, text)

G_GNUC_NORETURN static void fail(const char *cause)
{
    SEND("", cause, LIBVIRT_FAILED);
    _exit(0);
}

static void *find_symbol(const char *name)
{
    void *symbol = dlsym(library, name);
    if (!symbol)
        fail(dlerror());
    return symbol;
}

// CALL(virFoo)(...) calls a function with the type that libvirt's header gives it.
#define CALL(name) ((typeof(&(name)))find_symbol(#name))

// The daemon's CPU

// The socket's peer would be systemd, which made it.
static void find_daemon(void)
{
    pid_t pid = (pid_t)(kernel_file_number(0, "/run/virtqemud.pid")
                            ?: kernel_file_number(0, "/run/libvirtd.pid"));
    daemon_cpu.has_clock = pid > 0 && clock_getcpuclockid(pid, &daemon_cpu.clock) == 0;
}

static int64_t read_daemon_cpu_ns(void)
{
    struct timespec time = { 0 };
    if (daemon_cpu.has_clock)
        clock_gettime(daemon_cpu.clock, &time);
    return timespec_ns(time);
}

static void count_daemon_cpu(int64_t since_ns)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&daemon_cpu.lock);
    int64_t now_ns = read_daemon_cpu_ns();
    int64_t spent_ns = now_ns - MAX(since_ns, daemon_cpu.counted_until_ns);
    __atomic_add_fetch(&daemon_cpu.total_ns, MAX(spent_ns, 0), __ATOMIC_RELAXED);
    daemon_cpu.counted_until_ns = now_ns;
}

// States

static TenantState translate_pause(int reason)
{
    static const TenantState pauses[] = {
        [VIR_DOMAIN_PAUSED_USER] = { STATE_PAUSED, REASON_USER },
        [VIR_DOMAIN_PAUSED_MIGRATION] = { STATE_MIGRATING, REASON_UNKNOWN },
        [VIR_DOMAIN_PAUSED_SAVE] = { STATE_PAUSED, REASON_SAVE },
        [VIR_DOMAIN_PAUSED_DUMP] = { STATE_PAUSED, REASON_DUMP },
        [VIR_DOMAIN_PAUSED_IOERROR] = { STATE_PAUSED, REASON_IO_ERROR },
        [VIR_DOMAIN_PAUSED_WATCHDOG] = { STATE_PAUSED, REASON_WATCHDOG },
        [VIR_DOMAIN_PAUSED_FROM_SNAPSHOT] = { STATE_PAUSED, REASON_SNAPSHOT },
        [VIR_DOMAIN_PAUSED_SHUTTING_DOWN] = { STATE_PAUSED, REASON_SHUTDOWN },
        [VIR_DOMAIN_PAUSED_SNAPSHOT] = { STATE_PAUSED, REASON_SNAPSHOT },
        [VIR_DOMAIN_PAUSED_CRASHED] = { STATE_PAUSED, REASON_CRASHED },
        [VIR_DOMAIN_PAUSED_STARTING_UP] = { STATE_PAUSED, REASON_STARTING },
        [VIR_DOMAIN_PAUSED_POSTCOPY] = { STATE_MIGRATING, REASON_OUT },
        [VIR_DOMAIN_PAUSED_POSTCOPY_FAILED] = { STATE_MIGRATING, REASON_OUT },
    };
    return (size_t)reason < G_N_ELEMENTS(pauses) && pauses[reason].kind
               ? pauses[reason]
               : (TenantState){ STATE_PAUSED, REASON_UNKNOWN };
}

static TenantState translate_state(int state, int reason)
{
    switch (state) {
    case VIR_DOMAIN_PAUSED:
        return translate_pause(reason);
    case VIR_DOMAIN_CRASHED:
        return (TenantState){ STATE_PAUSED, REASON_CRASHED };
    case VIR_DOMAIN_PMSUSPENDED:
        return (TenantState){ STATE_PAUSED, REASON_GUEST_SLEEP };
    case VIR_DOMAIN_SHUTDOWN:
    case VIR_DOMAIN_SHUTOFF:
        return (TenantState){ STATE_PAUSED, REASON_SHUTDOWN };
    default:
        return reason == VIR_DOMAIN_RUNNING_POSTCOPY ? (TenantState){ STATE_MIGRATING, REASON_IN }
                                                     : (TenantState){ STATE_RUNNING };
    }
}

// An event tells when the state changed, but only the domain tells why. CAUSE is the event or the
// request. A pause may be over by the time that we ask.
static void send_state(virDomainPtr domain, const LibvirtMessage *cause)
{
    int state, reason;
    if (CALL(virDomainGetState)(domain, &state, &reason, 0) != 0)
        return;
    TenantState now = translate_state(state, reason);
    bool is_over = cause->state.kind == STATE_PAUSED && now.kind == STATE_RUNNING;
    if (is_over)
        SEND(cause->uuid, NULL, LIBVIRT_STATE, .time_ns = cause->time_ns, .state = cause->state);
    SEND(cause->uuid, NULL, LIBVIRT_STATE, .time_ns = is_over ? 0 : cause->time_ns, .state = now);
}

// Requests

static void append_addresses(GString *text, virDomainInterfacePtr *interfaces, int count, int type)
{
    for (int i = 0; i < count; i++) {
        for (unsigned j = 0; j < interfaces[i]->naddrs; j++) {
            if (interfaces[i]->addrs[j].type == type)
                g_string_append_printf(text, text->len ? " %s" : "%s",
                                       interfaces[i]->addrs[j].addr);
        }
    }
}

// The guest's agent is never asked: that takes a connection that can write.
static char *find_addresses(virDomainPtr domain)
{
    static const unsigned sources[] = { VIR_DOMAIN_INTERFACE_ADDRESSES_SRC_LEASE,
                                        VIR_DOMAIN_INTERFACE_ADDRESSES_SRC_ARP };
    GString *text = g_string_new(NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(sources) && text->len == 0; i++) {
        virDomainInterfacePtr *interfaces = NULL;
        int count = CALL(virDomainInterfaceAddresses)(domain, &interfaces, sources[i], 0);
        append_addresses(text, interfaces, count, VIR_IP_ADDR_TYPE_IPV4);
        append_addresses(text, interfaces, count, VIR_IP_ADDR_TYPE_IPV6);
        for (int j = 0; j < count; j++)
            CALL(virDomainInterfaceFree)(interfaces[j]);
        free(interfaces);
    }
    return g_string_free(text, false);
}

static void describe(virDomainPtr domain, const LibvirtMessage *request)
{
    // A domain of that UUID may be defined here while another daemon runs it.
    if (CALL(virDomainGetID)(domain) == UINT_MAX)
        return;
    send_state(domain, request);
    g_autofree char *addresses = find_addresses(domain);
    SEND(request->uuid, addresses, LIBVIRT_ADDRESSES);
    g_autofree char *xml = CALL(virDomainGetXMLDesc)(domain, 0);
    if (xml)
        SEND(request->uuid, xml, LIBVIRT_XML);
}

static bool is_monitor_stuck(virDomainPtr domain)
{
    virDomainControlInfo control;
    return CALL(virDomainGetControlInfo)(domain, &control, 0) == 0 &&
           control.state != VIR_DOMAIN_CONTROL_OK &&
           (control.state == VIR_DOMAIN_CONTROL_ERROR || control.stateTime >= STUCK_MONITOR_MS);
}

static void send_job(virDomainPtr domain, const LibvirtMessage *request)
{
    if (is_monitor_stuck(domain))
        return;
    virTypedParameterPtr fields = NULL;
    int count = 0, type, operation = VIR_DOMAIN_JOB_OPERATION_UNKNOWN;
    if (CALL(virDomainGetJobStats)(domain, &type, &fields, &count, 0) == 0 && fields)
        CALL(virTypedParamsGetInt)(fields, count, VIR_DOMAIN_JOB_OPERATION, &operation);
    CALL(virTypedParamsFree)(fields, count);
    SEND(request->uuid, NULL, LIBVIRT_JOB,
         .is_migrating_out = operation == VIR_DOMAIN_JOB_OPERATION_MIGRATION_OUT);
}

static uint64_t find_count(virTypedParameterPtr fields, int count, const char *op, const char *what)
{
    char name[VIR_TYPED_PARAM_FIELD_LENGTH];
    g_snprintf(name, sizeof name, "%s_%s", op, what);
    long long value = 0;
    CALL(virTypedParamsGetLLong)(fields, count, name, &value);
    return MAX(value, 0);
}

// The statistics of all domains would take fewer calls. But for those QEMU asks for the size of
// each image, with its global lock held, which stops the VM if the image's server hangs.
static void send_disk(virDomainPtr domain, const char *uuid, const char *target)
{
    static const char *const ops[] = {
        [DISK_READ] = "rd", [DISK_WRITE] = "wr", [DISK_FLUSH] = "flush"
    };
    virTypedParameter fields[16];
    int count = G_N_ELEMENTS(fields);
    if (CALL(virDomainBlockStatsFlags)(domain, target, fields, &count, 0) != 0)
        return;
    LibvirtMessage answer = { LIBVIRT_DISK };
    for (DiskOp op = 0; op < DISK_OPS; op++)
        answer.counters[op] = (DiskCounters){ find_count(fields, count, ops[op], "operations"),
                                              find_count(fields, count, ops[op], "bytes"),
                                              find_count(fields, count, ops[op], "total_times") };
    send_message(&answer, uuid, target);
}

static void send_disks(virDomainPtr domain, const LibvirtMessage *request)
{
    if (is_monitor_stuck(domain))
        return;
    g_auto(GStrv) targets = g_strsplit(request->text, " ", 0);
    for (char **target = targets; *target; target++)
        send_disk(domain, request->uuid, *target);
}

static void serve(void *task, G_GNUC_UNUSED void *data)
{
    static void (*const handlers[])(virDomainPtr, const LibvirtMessage *) = {
        [LIBVIRT_DESCRIBE] = describe,
        [LIBVIRT_GET_JOB] = send_job,
        [LIBVIRT_GET_DISKS] = send_disks,
        [LIBVIRT_STATE] = send_state,
    };
    g_autofree LibvirtMessage *request = task;
    int64_t cpu_ns = read_daemon_cpu_ns();
    virDomainPtr domain = CALL(virDomainLookupByUUIDString)(connection, request->uuid);
    if (domain) {
        handlers[request->kind](domain, request);
        CALL(virDomainFree)(domain);
    }
    count_daemon_cpu(cpu_ns);
    if (request->kind < LIBVIRT_REQUESTS)
        SEND(request->uuid, NULL, LIBVIRT_DONE, .request = request->kind);
}

// Events. Their thread makes no call to the daemon, so that none can hold them up.

static void send_event(virDomainPtr domain, LibvirtMessage *message)
{
    char uuid[UUID_TEXT_BYTES];
    if (CALL(virDomainGetUUIDString)(domain, uuid) == 0)
        send_message(message, uuid, NULL);
}

static void on_lifecycle(G_GNUC_UNUSED virConnectPtr from, virDomainPtr domain, int event,
                         G_GNUC_UNUSED int detail, G_GNUC_UNUSED void *data)
{
    if (event == VIR_DOMAIN_EVENT_STARTED)
        send_event(domain, &(LibvirtMessage){ LIBVIRT_XML_CHANGED });
    LibvirtMessage *task = g_new0(LibvirtMessage, 1);
    task->kind = LIBVIRT_STATE;
    task->time_ns = clock_now_ns(CLOCK_MONOTONIC);
    if (event == VIR_DOMAIN_EVENT_SUSPENDED)
        task->state = (TenantState){ STATE_PAUSED, REASON_UNKNOWN };
    CALL(virDomainGetUUIDString)(domain, task->uuid);
    g_thread_pool_push(pools[LIBVIRT_DESCRIBE], task, NULL);
}

static void on_balloon(G_GNUC_UNUSED virConnectPtr from, virDomainPtr domain,
                       unsigned long long kibibytes, G_GNUC_UNUSED void *data)
{
    send_event(domain,
               &(LibvirtMessage){ LIBVIRT_BALLOON, .current_bytes = (int64_t)kibibytes * 1024 });
}

static void on_tunable(G_GNUC_UNUSED virConnectPtr from, virDomainPtr domain,
                       G_GNUC_UNUSED virTypedParameterPtr fields, G_GNUC_UNUSED int count,
                       G_GNUC_UNUSED void *data)
{
    send_event(domain, &(LibvirtMessage){ LIBVIRT_XML_CHANGED });
}

static void on_device(G_GNUC_UNUSED virConnectPtr from, virDomainPtr domain,
                      G_GNUC_UNUSED const char *alias, G_GNUC_UNUSED void *data)
{
    send_event(domain, &(LibvirtMessage){ LIBVIRT_XML_CHANGED });
}

static void on_migration_pass(G_GNUC_UNUSED virConnectPtr from, virDomainPtr domain,
                              G_GNUC_UNUSED int pass, G_GNUC_UNUSED void *data)
{
    send_event(domain, &(LibvirtMessage){ LIBVIRT_JOB_CHANGED });
}

static void on_close(G_GNUC_UNUSED virConnectPtr from, G_GNUC_UNUSED int reason,
                     G_GNUC_UNUSED void *data)
{
    fail("the daemon closed the connection");
}

static void *run_events(G_GNUC_UNUSED void *data)
{
    while (CALL(virEventRunDefaultImpl)() == 0)
        continue;
    fail(CALL(virGetLastErrorMessage)());
}

static void watch_events(void)
{
    static const struct {
        int id;
        void *handler;
    } events[] = {
        { VIR_DOMAIN_EVENT_ID_LIFECYCLE, on_lifecycle },
        { VIR_DOMAIN_EVENT_ID_BALLOON_CHANGE, on_balloon },
        { VIR_DOMAIN_EVENT_ID_TUNABLE, on_tunable },
        { VIR_DOMAIN_EVENT_ID_DEVICE_ADDED, on_device },
        { VIR_DOMAIN_EVENT_ID_DEVICE_REMOVED, on_device },
        { VIR_DOMAIN_EVENT_ID_MIGRATION_ITERATION, on_migration_pass },
    };
    CALL(virConnectRegisterCloseCallback)(connection, on_close, NULL, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(events); i++)
        if (CALL(virConnectDomainEventRegisterAny)(connection, NULL, events[i].id,
                                                   events[i].handler, NULL, NULL) < 0)
            fail(CALL(virGetLastErrorMessage)());
    g_thread_unref(g_thread_new(LIBVIRT_CHILD_NAME, run_events, NULL));
}

static void connect_to(const char *uri)
{
    library = dlopen("libvirt.so.0", RTLD_LAZY);
    if (!library)
        fail(dlerror());
    CALL(virEventRegisterDefaultImpl)();
    find_daemon();
    int64_t cpu_ns = read_daemon_cpu_ns();
    connection = CALL(virConnectOpenReadOnly)(uri);
    if (!connection)
        fail(CALL(virGetLastErrorMessage)());
    find_daemon(); // the connection may have started it
    watch_events();
    int count = CALL(virConnectNumOfDomains)(connection);
    count_daemon_cpu(cpu_ns);
    SEND("", NULL, LIBVIRT_CONNECTED, .domain_count = count);
}

int libvirt_child_main(char **argv)
{
    setsockopt(STDIN_FILENO, SOL_SOCKET, SO_SNDBUFFORCE, &(int){ MAX_XML_BYTES }, sizeof(int));
    for (int kind = 0; kind < LIBVIRT_REQUESTS; kind++)
        pools[kind] = g_thread_pool_new(serve, NULL, thread_counts[kind], true, NULL);
    connect_to(argv[1]);
    for (LibvirtMessage *request; (request = libvirt_message_receive(STDIN_FILENO, 0));)
        g_thread_pool_push(pools[request->kind], request, NULL);
    return 0;
}
