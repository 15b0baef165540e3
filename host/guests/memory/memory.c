#include "host/guests/memory/memory.h"

#include <fcntl.h>
#include <sys/uio.h>
#include <unistd.h>

#define PAGEMAP_PRESENT (1ULL << 63)
#define SEARCHED_BYTES (8ULL << 30)

enum {
    BATCH_PAGES = 1024, // as many as process_vm_readv() takes
    BATCH_BYTES = BATCH_PAGES * GUEST_PAGE_BYTES,
    MAX_PREFIX_BYTES = 16,
    KNOWN_ENTRIES = 251, // a prime
};

typedef struct {
    uint64_t physical;
    uint64_t entry; // 0 if the place is empty
} KnownEntry;

struct GuestMemory {
    pid_t host_pid;
    int pagemap; // it stays with this process, and so makes every read fail once the PID is reused
    GuestRam ram;
    KnownEntry *known; // of page tables
};

// Leaves the pagemap's entries for up to a batch of pages in ENTRIES, and returns how many.
static size_t read_pagemap(const GuestMemory *memory, uint64_t host_address, uint64_t size,
                           uint64_t *entries)
{
    uint64_t first = host_address / GUEST_PAGE_BYTES;
    size_t count = MIN((host_address + size - 1) / GUEST_PAGE_BYTES - first + 1, BATCH_PAGES);
    ssize_t bytes =
        pread(memory->pagemap, entries, count * sizeof *entries, (off_t)(first * sizeof *entries));
    return bytes > 0 ? bytes / sizeof *entries : 0;
}

static bool is_resident(const GuestMemory *memory, uint64_t host_address, uint64_t size)
{
    uint64_t entries[BATCH_PAGES];
    for (uint64_t end = host_address + size; host_address < end;) {
        size_t count = read_pagemap(memory, host_address, end - host_address, entries);
        for (size_t i = 0; i < count; i++)
            if (!(entries[i] & PAGEMAP_PRESENT))
                return false;
        if (!count)
            return false;
        host_address = (host_address / GUEST_PAGE_BYTES + count) * GUEST_PAGE_BYTES;
    }
    return true;
}

// The pagemap shows no page of a device's mapping as present.
static bool holds_memory(const GuestMemory *memory, const GuestMemslot *memslot)
{
    uint64_t entries[BATCH_PAGES];
    for (uint64_t done = 0; done < MIN(memslot->size, SEARCHED_BYTES); done += BATCH_BYTES) {
        size_t count =
            read_pagemap(memory, memslot->host_address + done, memslot->size - done, entries);
        for (size_t i = 0; i < count; i++)
            if (entries[i] & PAGEMAP_PRESENT)
                return true;
    }
    return false;
}

static int larger_first(const void *a, const void *b)
{
    uint64_t first = ((const GuestMemslot *)a)->size, second = ((const GuestMemslot *)b)->size;
    return (first < second) - (first > second);
}

GuestMemory *guest_memory_new(pid_t host_pid, const GuestMemslot *memslots, size_t count,
                              GError **error)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/pagemap", host_pid);
    int pagemap = open(path, O_RDONLY | O_CLOEXEC);
    if (pagemap < 0) {
        g_set_error(error, GUEST_MEMORY_ERROR, 0, "%s: %s", path, g_strerror(errno));
        return NULL;
    }
    GuestMemory *memory = g_atomic_rc_box_new0(GuestMemory);
    memory->host_pid = host_pid;
    memory->pagemap = pagemap;
    memory->known = g_new0(KnownEntry, KNOWN_ENTRIES);

    g_autofree GuestMemslot *sorted = g_memdup2(memslots, count * sizeof *memslots);
    if (count)
        qsort(sorted, count, sizeof *sorted, larger_first);
    for (size_t i = 0, kept = 0; i < count && kept < GUEST_MAX_MEMSLOTS; i++)
        if (holds_memory(memory, &sorted[i]))
            memory->ram.memslots[kept++] = sorted[i];
    return memory;
}

static void memory_clear(void *data)
{
    const GuestMemory *memory = data;
    close(memory->pagemap);
    g_free(memory->known);
}

void guest_memory_unref(GuestMemory *memory)
{
    g_atomic_rc_box_release_full(memory, memory_clear);
}

const GuestRam *guest_memory_ram(const GuestMemory *memory)
{
    return &memory->ram;
}

static struct iovec remote_span(uint64_t host_address, size_t size)
{
    return (struct iovec){ (void *)host_address, size }; // NOLINT(performance-no-int-to-ptr)
}

bool guest_memory_read(const GuestMemory *memory, uint64_t physical, void *to, size_t size)
{
    uint64_t host_address = guest_ram_find(&memory->ram, physical, size);
    struct iovec local = { to, size }, remote = remote_span(host_address, size);
    return host_address && is_resident(memory, host_address, size) &&
           process_vm_readv(memory->host_pid, &local, 1, &remote, 1, 0) == (ssize_t)size;
}

__u64 guest_load(const GuestMemory *memory, __u64 physical)
{
    __u64 word;
    return guest_memory_read(memory, physical, &word, sizeof word) ? word : 0;
}

__u64 guest_load_upper_entry(const GuestMemory *memory, __u64 physical)
{
    KnownEntry *known = &memory->known[physical % KNOWN_ENTRIES];
    if (known->physical != physical || !(known->entry & ENTRY_PRESENT))
        *known = (KnownEntry){ physical, guest_load(memory, physical) };
    return known->entry;
}

void guest_memory_forget_tables(const GuestMemory *memory)
{
    memset(memory->known, 0, KNOWN_ENTRIES * sizeof *memory->known);
}

bool guest_read_into_walk(const GuestMemory *memory, __u64 physical, __u64 size, GuestWalk *walk)
{
    return guest_memory_read(memory, physical, walk->bytes + walk->copied, size);
}

bool guest_memory_read_kernel(const GuestMemory *memory, const GuestLayout *layout,
                              uint64_t address, void *to, size_t size)
{
    for (size_t done = 0, part; done < size; done += part) {
        part = MIN(size - done, GUEST_PAGE_BYTES - (address + done) % GUEST_PAGE_BYTES);
        uint64_t physical = guest_kernel_physical(memory, layout, address + done);
        if (!physical || !guest_memory_read(memory, physical, (char *)to + done, part))
            return false;
    }
    return true;
}

static bool search_batch(const GuestMemory *memory, const GuestMemslot *rest, const char *prefix,
                         GuestPageFunc *func, void *data)
{
    uint64_t entries[BATCH_PAGES];
    struct iovec pages[BATCH_PAGES];
    char heads[BATCH_PAGES][MAX_PREFIX_BYTES];
    size_t count = read_pagemap(memory, rest->host_address, rest->size, entries);
    size_t resident = 0;
    for (size_t i = 0; i < count; i++)
        if (entries[i] & PAGEMAP_PRESENT)
            pages[resident++] =
                remote_span(rest->host_address + i * GUEST_PAGE_BYTES, sizeof *heads);

    struct iovec local = { heads, resident * sizeof *heads };
    ssize_t bytes = process_vm_readv(memory->host_pid, &local, 1, pages, resident, 0);
    for (size_t i = 0; i < resident && (ssize_t)((i + 1) * sizeof *heads) <= bytes; i++)
        if (memcmp(heads[i], prefix, MIN(strlen(prefix), sizeof *heads)) == 0 &&
            !func(rest->physical + ((uint64_t)pages[i].iov_base - rest->host_address), data))
            return false;
    return true;
}

void guest_memory_search(const GuestMemory *memory, const char *prefix, GuestPageFunc *func,
                         void *data)
{
    for (uint64_t done = 0; done < SEARCHED_BYTES; done += BATCH_BYTES) {
        for (int i = 0; i < GUEST_MAX_MEMSLOTS && done < memory->ram.memslots[i].size; i++) {
            const GuestMemslot *memslot = &memory->ram.memslots[i];
            GuestMemslot rest = { memslot->physical + done, memslot->size - done,
                                  memslot->host_address + done };
            if (!search_batch(memory, &rest, prefix, func, data))
                return;
        }
    }
}
