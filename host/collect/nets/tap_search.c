#include "host/collect/nets/tap_search.h"

#include "mapping/kernel_file.h"

#include <unistd.h>

TapSearch *tap_search_new(void)
{
    TapSearch *search = g_new(TapSearch, 1);
    search->vms = g_array_new(false, false, sizeof(TapHolder));
    search->taps = g_array_new(false, false, sizeof(Link));
    return search;
}

void tap_search_free(void *search)
{
    g_array_unref(((TapSearch *)search)->vms);
    g_array_unref(((TapSearch *)search)->taps);
    g_free(search);
}

static Link *find_macvtap(GArray *taps, uint64_t ifindex)
{
    for (unsigned i = 0; i < taps->len; i++) {
        Link *link = &g_array_index(taps, Link, i);
        if (link->kind == LINK_MACVTAP && link->ifindex == ifindex)
            return link;
    }
    return NULL;
}

static Link *find_tap(GArray *taps, const char *name)
{
    for (unsigned i = 0; name && i < taps->len; i++) {
        Link *link = &g_array_index(taps, Link, i);
        if (g_str_equal(link->name, name))
            return link;
    }
    return NULL;
}

// A tap's descriptor gives its name. A macvtap's is /dev/tapIFINDEX.
static Link *find_opened(GArray *taps, pid_t host_pid, int fd)
{
    char path[64];
    char target[64] = "";
    g_snprintf(path, sizeof path, "/proc/%d/fd/%d", host_pid, fd);
    if (readlink(path, target, sizeof target - 1) < 0)
        return NULL;
    if (g_str_has_prefix(target, "/dev/tap"))
        return find_macvtap(taps, g_ascii_strtoull(target + strlen("/dev/tap"), NULL, 10));
    char info[512];
    if (!g_str_equal(target, "/dev/net/tun") ||
        !kernel_file_peek(info, sizeof info, "/proc/%d/fdinfo/%d", host_pid, fd))
        return NULL;
    return find_tap(taps, kernel_text_find(g_strchomp(info), "iff"));
}

void tap_search_run(void *data)
{
    const TapSearch *search = data;
    uint32_t our_namespace = network_namespace_inode(getpid());
    unsigned left = search->taps->len;
    for (unsigned i = 0; i < search->vms->len && left > 0; i++) {
        const TapHolder *vm = &g_array_index(search->vms, TapHolder, i);
        // The names and numbers of links mean something else in another namespace.
        if (network_namespace_inode(vm->host_pid) != our_namespace)
            continue;
        g_autoptr(GArray) fds = kernel_directory_ids("/proc/%d/fd", vm->host_pid);
        for (unsigned j = 0; j < fds->len; j++) {
            Link *link = find_opened(search->taps, vm->host_pid, g_array_index(fds, pid_t, j));
            if (link && !link->owner) {
                link->owner = vm->id;
                left--;
            }
        }
    }
}
