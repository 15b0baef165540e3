#include "host/resolve/address_space.h"

#include "host/recording/rows.h"

#include "base/clock.h"
#include <fcntl.h>
#include <unistd.h>

enum {
    MAX_JIT_ADDRESSES = 65536
};

G_LOCK_DEFINE_STATIC(listings);

AddressSpace *address_space_new(pid_t pid, AddressSpace *parent)
{
    AddressSpace *space = g_atomic_rc_box_new0(AddressSpace);
    space->pid = pid;
    space->tid = pid;
    space->ended_ns = INT64_MAX;
    if (parent) {
        space->founder = address_space_ref(parent->founder ?: parent);
        space->recorded = regions_ref(parent->recorded);
        space->is_recorded_whole = parent->is_recorded_whole;
    }
    return space;
}

AddressSpace *address_space_ref(AddressSpace *space)
{
    return g_atomic_rc_box_acquire(space);
}

static void clear(void *data)
{
    AddressSpace *space = data;
    g_clear_pointer(&space->founder, address_space_unref);
    g_clear_pointer(&space->frames, g_hash_table_unref);
    g_clear_pointer(&space->jit_addresses, g_array_unref);
    regions_unref(space->recorded);
    regions_unref(space->listed);
}

void address_space_unref(AddressSpace *space)
{
    g_atomic_rc_box_release_full(space, clear);
}

static Listing last_listing(AddressSpace *space)
{
    G_LOCK(listings);
    Listing listing = { regions_ref(space->listed), space, space->listed_ns };
    G_UNLOCK(listings);
    return listing;
}

bool address_space_rules_out(AddressSpace *space, uint64_t address)
{
    if (regions_find(space->recorded, address))
        return false;
    g_autoptr(Regions) listed = last_listing(space).regions;
    return (listed || space->is_recorded_whole) && !regions_find(listed, address);
}

bool address_space_may_be_jit(AddressSpace *space, uint64_t address)
{
    g_autoptr(Regions) listed = last_listing(space).regions;
    const Region *region = regions_find(space->recorded, address) ?: regions_find(listed, address);
    return !region || backing_is_anonymous(region->backing);
}

void address_space_note_frame(AddressSpace *space, uint64_t address)
{
    if (!address_space_may_be_jit(space, address))
        return;
    if (space->jit_addresses && space->jit_addresses->len == MAX_JIT_ADDRESSES)
        address_space_drop_jit_frames(space);
    space->jit_addresses = space->jit_addresses ?: g_array_new(false, false, sizeof address);
    g_array_append_val(space->jit_addresses, address);
}

void address_space_drop_jit_frames(AddressSpace *space)
{
    g_autoptr(GArray) addresses = g_steal_pointer(&space->jit_addresses);
    for (unsigned i = 0; space->frames && addresses && i < addresses->len; i++)
        g_hash_table_remove(space->frames, GSIZE_TO_POINTER(g_array_index(addresses, uint64_t, i)));
}

static Regions *read_thread(pid_t pid, pid_t tid)
{
    g_autofree char *maps = g_strdup_printf("/proc/%d/task/%d/maps", pid, tid);
    int fd = open(maps, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return NULL;
    // Paths are listed as we see them, which for a chrooted process is from outside its root.
    g_autofree char *link = g_strdup_printf("/proc/%d/root", tid);
    g_autofree char *root = g_file_read_link(link, NULL);
    Regions *regions = regions_read(fd, root ?: "/", clock_now_ns(CLOCK_MONOTONIC));
    close(fd);
    return regions;
}

static Listing list_own(AddressSpace *space, uint64_t address)
{
    Listing last = last_listing(space);
    if (regions_find(last.regions, address) || space->ended_ns != INT64_MAX ||
        (last.read_ns && clock_now_ns(CLOCK_MONOTONIC) - last.read_ns < 5 * NS_PER_S))
        return last;

    Regions *regions = read_thread(space->pid, space->pid) ?: read_thread(space->pid, space->tid);
    if (!regions && last.regions)
        return last;
    regions_unref(last.regions);
    G_LOCK(listings);
    regions_unref(space->listed);
    space->listed = regions;
    space->listed_ns = clock_now_ns(CLOCK_MONOTONIC);
    G_UNLOCK(listings);
    return last_listing(space);
}

Listing address_space_list(AddressSpace *space, uint64_t address)
{
    Listing listing = list_own(space, address);
    return listing.regions || !space->founder ? listing : list_own(space->founder, address);
}

bool listing_is_true(const Listing *listing)
{
    return listing->read_ns < listing->source->ended_ns;
}
