#include "host/collect/memory/hooks.h"

#include "host/collect/bpf/kernel_types.h"
#include "host/collect/bpf/loader.h"
#include "host/collect/ledger/kvm_hooks.h"
#include "host/collect/ledger/ledger.h"

#include "host/collect/memory/hooks.skel.h"

#define NOT_MEASURED "the culprits of memory stalls are not found"

struct MemoryHooks {
    Writer *writer;
    struct hooks_bpf *bpf;
    GSList *links;
};

bool memory_hooks_follow_unmaps(const MemoryHooks *hooks)
{
    return bpf_program__autoload(hooks->bpf->progs.on_unmap);
}

// A kernel may be built to migrate no pages. The end comes first, so that no start lacks one.
static bool attach_unmaps(MemoryHooks *hooks)
{
    const typeof(hooks->bpf->progs) *programs = &hooks->bpf->progs;
    if (loader_attach_raw(&hooks->links, programs->on_migrate_end, "mm_migrate_pages"))
        loader_attach_raw(&hooks->links, programs->on_migrate_start, "mm_migrate_pages_start");
    return loader_attach_raw(&hooks->links, programs->on_unmap, "kvm_unmap_hva_range");
}

static bool attach(MemoryHooks *hooks)
{
    const typeof(hooks->bpf->progs) *programs = &hooks->bpf->progs;
    GSList **links = &hooks->links;
    return loader_attach_raw(links, programs->on_reclaim_end, "mm_vmscan_direct_reclaim_end") &&
           loader_attach_raw(links, programs->on_reclaim_end, "mm_vmscan_memcg_reclaim_end") &&
           loader_attach_raw(links, programs->on_kswapd_wakeup, "mm_vmscan_wakeup_kswapd") &&
           (!memory_hooks_follow_unmaps(hooks) || attach_unmaps(hooks));
}

static bool load(MemoryHooks *hooks, const Collection *collection, GError **error)
{
    struct hooks_bpf *bpf = hooks->bpf = hooks_bpf__open_opts(loader_options());
    if (!bpf)
        return loader_fail(NOT_MEASURED, error);
    bool knows_kvm = kvm_is_loaded() &&
                     (kernel_has_module_types("kvm") || kernel_has_field("kvm", "mmu_notifier"));
    bpf_program__set_autoload(bpf->progs.on_unmap, knows_kvm);
    bpf_program__set_autoload(bpf->progs.on_migrate_start, knows_kvm);
    bpf_program__set_autoload(bpf->progs.on_migrate_end, knows_kvm);
    if (!ledger_share(collection->ledger, bpf->obj, error))
        return false;
    return (loader_load(bpf->skeleton) && attach(hooks)) || loader_fail(NOT_MEASURED, error);
}

MemoryHooks *memory_hooks_new(const Collection *collection, GError **error)
{
    MemoryHooks *hooks = g_new0(MemoryHooks, 1);
    hooks->writer = collection->writer;
    if (load(hooks, collection, error))
        return hooks;
    memory_hooks_free(hooks);
    return NULL;
}

void memory_hooks_free(MemoryHooks *hooks)
{
    loader_detach(&hooks->links);
    hooks_bpf__destroy(hooks->bpf);
    g_free(hooks);
}

void memory_hooks_take_reclaims(MemoryHooks *hooks, MapEntryFunc *func, void *data)
{
    if (__atomic_exchange_n(&hooks->bpf->bss->has_reclaims, false, __ATOMIC_SEQ_CST))
        map_drain(hooks->bpf->maps.reclaim_sums, func, data);
    take_lost_count(hooks->writer, "reclaims_lost", &hooks->bpf->bss->lost_reclaims);
}

void memory_hooks_take_unmaps(MemoryHooks *hooks, MapEntryFunc *func, void *data)
{
    if (__atomic_exchange_n(&hooks->bpf->bss->has_unmaps, false, __ATOMIC_SEQ_CST))
        map_drain(hooks->bpf->maps.unmap_sums, func, data);
    take_lost_count(hooks->writer, "unmaps_lost", &hooks->bpf->bss->lost_unmaps);
}
