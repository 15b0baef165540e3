#include "host/collect/nets/drop_reasons.h"

#include "host/collect/bpf/kernel_types.h"
#include "host/collect/bpf/loader.h"
#include "host/collect/bpf/maps.h"
#include "host/collect/nets/links.h"

#include "host/collect/nets/drops.skel.h"

#include <unistd.h>

#define REASON_PREFIX "SKB_DROP_REASON_"

struct DropReasons {
    Writer *writer;
    struct drops_bpf *bpf;
    char **names; // by number
    unsigned name_count;
};

DropReasons *drop_reasons_new(Writer *writer, GError **error)
{
    g_auto(GStrv) names = kernel_enum_names("skb_drop_reason");
    if (!*names)
        return NULL;

    struct drops_bpf *bpf = drops_bpf__open_opts(loader_options());
    if (bpf)
        bpf->rodata->our_namespace = network_namespace_inode(getpid());
    if (!bpf || !loader_load(bpf->skeleton) || drops_bpf__attach(bpf) != 0) {
        loader_fail("the reasons for dropped packets are not traced", error);
        drops_bpf__destroy(bpf);
        return NULL;
    }
    DropReasons *reasons = g_new(DropReasons, 1);
    *reasons = (DropReasons){ writer, bpf, .name_count = g_strv_length(names) };
    reasons->names = g_steal_pointer(&names);
    return reasons;
}

void drop_reasons_free(DropReasons *reasons)
{
    drops_bpf__destroy(reasons->bpf);
    g_strfreev(reasons->names);
    g_free(reasons);
}

// A subsystem such as Open vSwitch has reasons of its own, which keep their numbers.
static NameId name_of(const DropReasons *reasons, unsigned number)
{
    if (number < reasons->name_count && g_str_has_prefix(reasons->names[number], REASON_PREFIX))
        return writer_name(reasons->writer, reasons->names[number] + strlen(REASON_PREFIX));
    g_autofree char *text = g_strdup_printf("%#x", number);
    return writer_name(reasons->writer, text);
}

typedef struct {
    const DropReasons *reasons;
    DropFunc *func;
    void *data;
} Taker;

static void take_count(const void *key, const void *count, void *data)
{
    const Taker *taker = data;
    const DropKey *drop = key;
    taker->func(drop->ifindex, name_of(taker->reasons, drop->reason), *(const Figure *)count,
                taker->data);
}

void drop_reasons_take(DropReasons *reasons, DropFunc *func, void *data)
{
    map_drain(reasons->bpf->maps.drop_counts, take_count, &(Taker){ reasons, func, data });
    take_lost_count(reasons->writer, "drop_reasons_lost", &reasons->bpf->bss->lost_drops);
}
