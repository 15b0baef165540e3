#include "host/collect/memory/page_walks.h"

#include "base/worker.h"
#include "mapping/kernel_file.h"

// In bytes of small pages, of which a GiB takes about 10 ms.
#define MIB (INT64_C(1) << 20)
#define LEAST_COST (32 * MIB)
#define MOST_COST (4096 * MIB)
#define MOST_ALLOWANCE (2 * MOST_COST)
#define ALLOWANCE_PER_S (32 * MIB)

#define PAGE_SIZE_KEY " kernelpagesize_kB="

struct PageWalks {
    Worker *worker;
    PageWalkFunc *func;
    void *data;
    Figure allowance;
};

typedef struct {
    TenantId vm;
    pid_t host_pid;
    bool for_huge;
    bool for_nodes;
    PageWalk walk;
} Job;

// The name of a mapped file comes before the counts, with its spaces and equals signs escaped.
GArray *numa_maps_parse(const char *text)
{
    GArray *nodes = node_bytes_new();
    g_auto(GStrv) lines = g_strsplit(text, "\n", 0);
    for (char **line = lines; *line; line++) {
        const char *size = strstr(*line, PAGE_SIZE_KEY);
        int page_kib = size ? kernel_name_number(size, PAGE_SIZE_KEY, "") : -1;
        if (page_kib > 0)
            node_bytes_add_line(nodes, *line, (Figure)page_kib * 1024);
    }
    return nodes;
}

static Figure read_huge_bytes(pid_t host_pid)
{
    g_autofree char *text = kernel_file_read(NULL, "/proc/%d/smaps_rollup", host_pid);
    Figure anon_bytes = kernel_text_figure(text, "AnonHugePages", 1024);
    return anon_bytes < 0 ? UNKNOWN
                          : anon_bytes + MAX(kernel_text_figure(text, "ShmemPmdMapped", 1024), 0);
}

static void run_job(void *data)
{
    Job *job = data;
    g_autofree char *maps =
        job->for_nodes ? kernel_file_read(NULL, "/proc/%d/numa_maps", job->host_pid) : NULL;
    job->walk = (PageWalk){ job->for_huge ? read_huge_bytes(job->host_pid) : UNKNOWN,
                            maps ? numa_maps_parse(maps) : NULL };
}

static void finish_job(void *data, void *state)
{
    Job *job = data;
    const PageWalks *walks = state;
    walks->func(job->vm, &job->walk, walks->data);
}

static void free_job(void *data)
{
    Job *job = data;
    g_clear_pointer(&job->walk.nodes, g_array_unref);
    g_free(job);
}

PageWalks *page_walks_new(PageWalkFunc *func, void *data)
{
    static const WorkerType type = { "page-walks", 1, run_job, finish_job, free_job };
    PageWalks *walks = g_new(PageWalks, 1);
    *walks = (PageWalks){ worker_new(&type, walks), func, data, MOST_ALLOWANCE };
    return walks;
}

void page_walks_free(PageWalks *walks)
{
    worker_free(walks->worker);
    g_free(walks);
}

// The allowance may be overdrawn, or small VMs would leave a larger one no turn.
bool page_walks_ask(PageWalks *walks, const Tenant *vm, const Footprint *footprint, bool for_nodes)
{
    bool for_huge = footprint->huge_bytes == UNKNOWN;
    Figure cost = footprint->resident_bytes - MAX(footprint->huge_bytes, footprint->hugetlb_bytes);
    if ((!for_huge && !for_nodes) || cost > MOST_COST || walks->allowance <= 0 ||
        worker_backlog(walks->worker, vm->id) > 0)
        return false;
    walks->allowance -= MAX(cost, LEAST_COST) * (for_huge + for_nodes);
    Job job = { vm->id, vm->host_pid, for_huge, for_nodes };
    worker_add(walks->worker, vm->id, g_memdup2(&job, sizeof job));
    return true;
}

void page_walks_finish(PageWalks *walks, int64_t elapsed_ns, int64_t timeout_us)
{
    walks->allowance =
        MIN(walks->allowance + elapsed_ns / NS_PER_MS * (ALLOWANCE_PER_S / 1000), MOST_ALLOWANCE);
    worker_finish(walks->worker, timeout_us);
}
