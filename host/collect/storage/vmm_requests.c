#include "host/collect/storage/vmm_requests.h"

#include "host/collect/bpf/kernel_types.h"
#include "host/collect/bpf/loader.h"
#include "host/collect/bpf/maps.h"
#include "host/collect/storage/shared.h"
#include "mapping/kernel_file.h"

#include "host/collect/storage/vmm_requests.skel.h"

typedef enum {
    ENGINE_THREADS,
    ENGINE_AIO,
    ENGINE_URING,
    ENGINE_COUNT,
} Engine;

struct VmmRequests {
    Writer *writer;
    struct vmm_requests_bpf *bpf;
    GSList *links[ENGINE_COUNT];
};

typedef struct {
    Writer *writer;
    int64_t span_ns;
    VmmSeenFunc *func;
    void *data;
} Reading;

#define FOR_EACH_PROGRAM(program, bpf)                                                             \
    for (struct bpf_program *program = NULL;                                                       \
         (program = bpf_object__next_program((bpf)->obj, program));)

static const char *hook_of(const struct bpf_program *program)
{
    return strchr(bpf_program__section_name(program), '/') + 1;
}

static Engine engine_of(const struct bpf_program *program)
{
    if (g_str_has_prefix(hook_of(program), "io_uring_"))
        return ENGINE_URING;
    return g_str_has_prefix(hook_of(program), "aio_") ? ENGINE_AIO : ENGINE_THREADS;
}

// An engine's hooks are of no use unless all are there, and a compiler may have inlined one.
// io_uring's tracepoints were first given their request when that gained the field `cmd`.
static void choose_programs(struct vmm_requests_bpf *bpf, bool hooks_functions)
{
    bool is_usable[] = { hooks_functions, hooks_functions, kernel_has_field("io_kiocb", "cmd") };
    FOR_EACH_PROGRAM(program, bpf)
    {
        Engine engine = engine_of(program);
        if (engine != ENGINE_URING && is_usable[engine])
            is_usable[engine] = kernel_has_function(hook_of(program));
    }
    FOR_EACH_PROGRAM(program, bpf)
    {
        Engine engine = engine_of(program);
        bpf_program__set_autoload(
            program, is_usable[engine] &&
                         (engine != ENGINE_URING || kernel_has_tracepoint(hook_of(program))));
    }
}

static struct vmm_requests_bpf *load(bool hooks_functions)
{
    struct vmm_requests_bpf *bpf = vmm_requests_bpf__open_opts(loader_options());
    if (!bpf)
        return NULL;
    choose_programs(bpf, hooks_functions);
    if (!loader_load(bpf->skeleton))
        g_clear_pointer(&bpf, vmm_requests_bpf__destroy);
    return bpf;
}

// Gives all of the engine's links, or none.
static GSList *attach(const struct vmm_requests_bpf *bpf, Engine engine)
{
    GSList *links = NULL;
    FOR_EACH_PROGRAM(program, bpf)
    {
        if (engine_of(program) != engine || !bpf_program__autoload(program))
            continue;
        struct bpf_link *link = bpf_program__attach(program);
        if (!link) {
            loader_detach(&links);
            break;
        }
        links = g_slist_prepend(links, link);
    }
    return links;
}

VmmRequests *vmm_requests_new(const Collection *collection)
{
    struct vmm_requests_bpf *bpf = collection->ledger ? load(true) ?: load(false) : NULL;
    if (!bpf)
        return NULL;
    VmmRequests *requests = g_new(VmmRequests, 1);
    *requests = (VmmRequests){ collection->writer, bpf };
    for (Engine engine = 0; engine < ENGINE_COUNT; engine++)
        requests->links[engine] = attach(bpf, engine);
    return requests;
}

void vmm_requests_free(VmmRequests *requests)
{
    for (Engine engine = 0; engine < ENGINE_COUNT; engine++)
        loader_detach(&requests->links[engine]);
    vmm_requests_bpf__destroy(requests->bpf);
    g_free(requests);
}

bool vmm_requests_are_all_timed(const VmmRequests *requests)
{
    GSList *const *links = requests->links;
    return links[ENGINE_THREADS] && links[ENGINE_AIO] && links[ENGINE_URING];
}

void vmm_requests_add(VmmRequests *requests, pid_t host_pid, TenantId tenant)
{
    if (bpf_map__update_elem(requests->bpf->maps.file_vmms, &host_pid, sizeof host_pid, &tenant,
                             sizeof tenant, BPF_NOEXIST) == 0)
        requests->bpf->bss->vmm_filter[host_pid % VMM_FILTER_SIZE]++;
}

void vmm_requests_remove(VmmRequests *requests, pid_t host_pid)
{
    if (bpf_map__delete_elem(requests->bpf->maps.file_vmms, &host_pid, sizeof host_pid, 0) == 0)
        requests->bpf->bss->vmm_filter[host_pid % VMM_FILTER_SIZE]--;
}

void vmm_requests_discard(VmmRequests *requests)
{
    map_drain(requests->bpf->maps.file_sums, NULL, NULL);
}

// A volume of device mapper is known by the name that it was given, and not as dm-7.
static NameId name_disk(Writer *writer, const char *file)
{
    char volume[128];
    bool is_volume = kernel_name_number(file, "dm-", "") >= 0 &&
                     kernel_file_peek(volume, sizeof volume, "/sys/block/%s/dm/name", file);
    return writer_epoch_name(writer, is_volume ? g_strchomp(volume) : file);
}

static void add_rows(const void *key, const void *value, void *data)
{
    const Reading *reading = data;
    const FileKey *file = key;
    const FileSums *sums = value;
    StorageRow row = {
        .tenant = (RowId)file->tenant,
        .disk = name_disk(reading->writer, file->name),
        .op = writer_name(reading->writer, storage_op_name(file->op)),
        .requests = (Figure)sums->requests,
        .bytes = (Figure)sums->bytes,
        .latency_ns = (Figure)sums->latency_ns,
        .span_ns = reading->span_ns,
    };
    writer_add(reading->writer, &row);
    for (unsigned i = 0; i < LATENCY_BUCKETS; i++)
        if (sums->latencies[i] > 0)
            writer_add(reading->writer,
                       &(StorageBucketRow){ row.tenant, row.disk, row.op, latency_bucket_low_ns(i),
                                            latency_bucket_low_ns(i + 1), sums->latencies[i] });
    if (file->op != STORAGE_FLUSH)
        reading->func(row.tenant, reading->data);
}

void vmm_requests_record(VmmRequests *requests, int64_t span_ns, VmmSeenFunc *func, void *data)
{
    map_drain(requests->bpf->maps.file_sums, add_rows,
              &(Reading){ requests->writer, span_ns, func, data });
    take_lost_count(requests->writer, "storage_requests_lost", &requests->bpf->bss->lost_requests);
}
