#include "host/guests/memory/call_sites.h"

#include "symbols/search.h"

enum {
    OPCODE_CALL = 0xe8,
    OPCODE_JUMP = 0xe9,
    OPCODE_ESCAPE = 0x0f, // and then 0x80 to 0x8f, for a jump on a condition
    OPCODE_SHORT_JUMP = 0xeb,
    CALL_BYTES = 5, // of a call or a jump, which ends with a distance of 32 bits
    MAX_FUNCTION_BYTES = 16384,
    MAX_CALLEES = 2048, // of one call; that which dispatches system calls has about a thousand
    JUMPS_PER_STEP = 256,
    MAX_KEPT = 1 << 15,
    KALLSYMS_TYPE = 17, // places in a line
    KALLSYMS_NAME = 19,
};

struct CallSites {
    GArray *starts;      // of functions, rising
    GuestRange thunks;   // which stand in for calls through pointers
    GHashTable *targets; // by return address: the function that is called, or NULL
    GHashTable *callees; // by such a function: the set of those that it can jump on to
    size_t kept;         // in those sets
};

// The guest chooses the addresses, and must not be able to make them collide.
static guint hash_address(const void *address)
{
    static gsize secret;
    if (g_once_init_enter(&secret))
        g_once_init_leave(&secret, (gsize)g_random_int() << 32 | g_random_int() | 1);
    return GPOINTER_TO_SIZE(address) * secret >> 32;
}

static void add_symbol(CallSites *sites, const char *line)
{
    uint64_t address = g_ascii_strtoull(line, NULL, 16);
    if (strchr("tTwW", line[KALLSYMS_TYPE]))
        g_array_append_val(sites->starts, address);
    static const char thunk[] = "__x86_indirect_";
    if (strncmp(line + KALLSYMS_NAME, thunk, sizeof thunk - 1) == 0)
        sites->thunks = (GuestRange){ sites->thunks.start ?: address, address + 1 };
}

CallSites *call_sites_new(const KernelReader *reader)
{
    CallSites *sites = g_new0(CallSites, 1);
    sites->starts = g_array_new(false, false, sizeof(uint64_t));
    sites->targets = g_hash_table_new(hash_address, NULL);
    sites->callees =
        g_hash_table_new_full(hash_address, NULL, NULL, (GDestroyNotify)g_hash_table_unref);
    g_autoptr(GBytes) text = guest_kernel_read_kallsyms(reader->memory, reader->kernel);
    size_t size = 0;
    const char *lines = text ? g_bytes_get_data(text, &size) : NULL;
    for (size_t at = 0; at < size; at += strcspn(lines + at, "\n") + 1)
        add_symbol(sites, lines + at);
    g_array_sort(sites->starts, compare_addresses);
    return sites;
}

void call_sites_free(CallSites *sites)
{
    g_array_unref(sites->starts);
    g_hash_table_unref(sites->targets);
    g_hash_table_unref(sites->callees);
    g_free(sites);
}

static GuestRange find_function(const CallSites *sites, uint64_t address)
{
    const uint64_t *starts = (const uint64_t *)sites->starts->data;
    size_t next = count_up_to(starts, sites->starts->len, sizeof *starts, address);
    if (!next)
        return (GuestRange){ 0 };
    uint64_t start = starts[next - 1];
    uint64_t size = next < sites->starts->len ? starts[next] - start : GUEST_PAGE_BYTES;
    return (GuestRange){ start, start + MIN(size, MAX_FUNCTION_BYTES) };
}

static bool is_function(const CallSites *sites, uint64_t address)
{
    return address && find_function(sites, address).start == address &&
           !guest_range_holds(sites->thunks, address);
}

// Where the call or jump at ADDRESS leads, whose bytes are CODE.
static uint64_t destination(uint64_t address, const uint8_t *code)
{
    int32_t distance;
    memcpy(&distance, code + 1, sizeof distance);
    return address + CALL_BYTES + distance;
}

static uint64_t find_target(CallSites *sites, KernelReader *reader, uint64_t return_address)
{
    void *known;
    if (g_hash_table_lookup_extended(sites->targets, GSIZE_TO_POINTER(return_address), NULL,
                                     &known))
        return GPOINTER_TO_SIZE(known);
    if (!kernel_reader_step(reader))
        return 0;
    uint8_t code[CALL_BYTES];
    uint64_t call = return_address - CALL_BYTES, target = 0;
    if (kernel_read(reader, call, code, sizeof code) && code[0] == OPCODE_CALL &&
        is_function(sites, destination(call, code)))
        target = destination(call, code);
    if (g_hash_table_size(sites->targets) == MAX_KEPT)
        g_hash_table_remove_all(sites->targets);
    g_hash_table_insert(sites->targets, GSIZE_TO_POINTER(return_address), GSIZE_TO_POINTER(target));
    return target;
}

// Where the bytes at AT would lead if they were a jump, among the SIZE of a function; else 0.
static uint64_t read_jump(uint64_t start, const uint8_t *code, size_t at, size_t size)
{
    bool has_condition = at > 0 && code[at - 1] == OPCODE_ESCAPE && code[at] >> 4 == 8;
    if ((code[at] == OPCODE_JUMP || has_condition) && at + CALL_BYTES <= size)
        return destination(start + at, code + at);
    return code[at] == OPCODE_SHORT_JUMP && at + 2 <= size ? start + at + 2 + (int8_t)code[at + 1]
                                                           : 0;
}

// Instructions are not decoded: other bytes hardly ever spell a jump to the start of a function.
// A long function takes further steps, and so does one that is full of jumps.
static void add_jumps(const CallSites *sites, KernelReader *reader, uint64_t function,
                      GHashTable *callees, GArray *queue)
{
    uint8_t code[MAX_FUNCTION_BYTES];
    size_t size = find_function(sites, function).end - function, jumps = 0;
    if (!kernel_read(reader, function, code, size))
        return;
    for (size_t at = 0; at < size && queue->len < MAX_CALLEES; at++) {
        uint64_t target = read_jump(function, code, at, size);
        jumps += target != 0;
        if (is_function(sites, target) && g_hash_table_add(callees, GSIZE_TO_POINTER(target)))
            g_array_append_val(queue, target);
    }
    reader->steps_left -= MIN(reader->steps_left, size / GUEST_PAGE_BYTES + jumps / JUMPS_PER_STEP);
}

// NULL if the steps run out.
static GHashTable *find_callees(CallSites *sites, KernelReader *reader, uint64_t target)
{
    GHashTable *known = g_hash_table_lookup(sites->callees, GSIZE_TO_POINTER(target));
    if (known)
        return known;
    g_autoptr(GHashTable) callees = g_hash_table_new(hash_address, NULL);
    g_autoptr(GArray) queue = g_array_new(false, false, sizeof target);
    g_array_append_val(queue, target);
    for (unsigned i = 0; i < queue->len; i++) {
        if (!kernel_reader_step(reader))
            return NULL;
        add_jumps(sites, reader, g_array_index(queue, uint64_t, i), callees, queue);
    }
    if (sites->kept > MAX_KEPT / 4) {
        g_hash_table_remove_all(sites->callees);
        sites->kept = 0;
    }
    sites->kept += queue->len;
    g_hash_table_insert(sites->callees, GSIZE_TO_POINTER(target), callees);
    return g_steal_pointer(&callees);
}

CallVerdict call_sites_judge(CallSites *sites, KernelReader *reader, uint64_t return_address,
                             uint64_t address)
{
    uint64_t target = find_target(sites, reader, return_address);
    if (!target)
        return CALL_IS_OPEN;
    GuestRange function = find_function(sites, address);
    if (!guest_range_holds(function, address))
        return CALL_LEADS_ELSEWHERE;
    if (function.start == target)
        return CALL_LEADS_THERE;
    GHashTable *callees = find_callees(sites, reader, target);
    return callees && g_hash_table_contains(callees, GSIZE_TO_POINTER(function.start))
               ? CALL_LEADS_THERE
               : CALL_LEADS_ELSEWHERE;
}
