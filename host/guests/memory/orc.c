#include "host/guests/memory/orc.h"

enum {
    CACHE_BITS = 12,
    PAGE_ADDRESSES = GUEST_PAGE_BYTES / sizeof(int32_t),
};

typedef struct __attribute__((packed)) {
    int16_t frame_offset;
    int16_t bp_offset;
    uint8_t bases;
    uint8_t flags;
} OrcEntry;

// An entry's flags from Linux 6.4. Before that the types are only the last three, counted from 0,
// and an entry with no base has a bit for whether it is the outermost.
enum {
    TYPE_MASK = 7,
    TYPE_OUTERMOST = 1,
    TYPE_CALL = 2,
    TYPE_IRET = 4,
    FLAG_INTERRUPT = 8,
    OLD_TYPE_MASK = 3,
};

// The kernel has had two ways of numbering an entry's bases.
static const uint8_t numberings[][16] = {
    { ORC_UNCHANGED, ORC_FROM_FRAME, [4] = ORC_FROM_BP, ORC_FROM_SP, [8] = ORC_THROUGH_BP,
      ORC_THROUGH_SP },
    { ORC_UNCHANGED, [3] = ORC_FROM_SP, ORC_FROM_BP, [8] = ORC_FROM_FRAME, ORC_THROUGH_SP,
      ORC_THROUGH_BP },
};

typedef struct {
    const uint8_t *bases; // one of those
    bool has_old_types;
} OrcFormat;

typedef struct {
    GuestRange text;
    OrcTable table;
} ModuleCode;

typedef struct {
    uint64_t address;
    OrcRule rule;
} CachedRule;

struct OrcRules {
    OrcFormat format;
    GArray *modules; // of ModuleCode
    CachedRule cache[1 << CACHE_BITS];
};

// Each address is given by its distance from the place where it stands.
static uint64_t address_at(const OrcTable *table, uint32_t index, int32_t distance)
{
    return table->addresses + index * sizeof distance + distance;
}

// The last entry that starts at or below ADDRESS. Once few are left, they are read at one go.
static bool search_table(const KernelReader *reader, const OrcTable *table, uint64_t address,
                         OrcEntry *entry)
{
    int32_t distances[PAGE_ADDRESSES];
    uint32_t first = 0, count = table->count;
    while (count > PAGE_ADDRESSES) {
        uint32_t half = count / 2, middle = first + half;
        if (!kernel_read(reader, address_at(table, middle, 0), distances, sizeof *distances))
            return false;
        bool is_above = address_at(table, middle, *distances) > address;
        first = is_above ? first : middle;
        count = is_above ? half : count - half;
    }
    if (!kernel_read(reader, address_at(table, first, 0), distances, count * sizeof *distances))
        return false;
    while (count && address_at(table, first + count - 1, distances[count - 1]) > address)
        count--;
    return count && kernel_read(reader, table->entries + (first + count - 1) * sizeof *entry, entry,
                                sizeof *entry);
}

static unsigned renumber_flags(OrcEntry old)
{
    if (!(old.bases & 15))
        return old.flags & ~OLD_TYPE_MASK ? TYPE_OUTERMOST : 0;
    unsigned type = TYPE_CALL + (old.flags & OLD_TYPE_MASK);
    return type == TYPE_CALL ? type : type | FLAG_INTERRUPT;
}

static OrcRule decode(OrcFormat format, OrcEntry entry)
{
    unsigned flags = format.has_old_types ? renumber_flags(entry) : entry.flags;
    unsigned type = flags & TYPE_MASK;
    if (type < TYPE_CALL || type > TYPE_IRET)
        return (OrcRule){ .type = type == TYPE_OUTERMOST ? ORC_OUTERMOST : ORC_DEAD_END };
    return (
        OrcRule){ entry.frame_offset, format.bases[entry.bases & 15], ORC_CALL + type - TYPE_CALL,
                  entry.bp_offset,    format.bases[entry.bases >> 4], flags & FLAG_INTERRUPT };
}

// The text that the kernel starts with is freed, but its first task never returns to there.
static const OrcTable *find_table(const OrcRules *rules, const GuestKernel *kernel,
                                  uint64_t address)
{
    if (guest_range_holds(kernel->text, address) || guest_range_holds(kernel->init_text, address))
        return &kernel->orc;
    for (unsigned i = 0; i < rules->modules->len; i++) {
        const ModuleCode *module = &g_array_index(rules->modules, ModuleCode, i);
        if (guest_range_holds(module->text, address))
            return &module->table;
    }
    return NULL;
}

static OrcRule read_rule(const OrcRules *rules, const KernelReader *reader, uint64_t address)
{
    const OrcTable *table = find_table(rules, reader->kernel, address);
    const GuestLayout *layout = &reader->kernel->layout;
    if (!table &&
        !guest_translate(reader->memory, layout->root, layout->levels, address, ENTRY_NO_EXECUTE))
        return (OrcRule){ .type = ORC_NOT_CODE };
    if (!table || !reader->kernel->orc.count)
        return (OrcRule){ .type = ORC_NO_TABLE };
    OrcEntry entry;
    return search_table(reader, table, address, &entry) ? decode(rules->format, entry)
                                                        : (OrcRule){ .type = ORC_DEAD_END };
}

OrcRule orc_rules_find(OrcRules *rules, KernelReader *reader, uint64_t address)
{
    CachedRule *cached = &rules->cache[address * 0x9e3779b97f4a7c15 >> (64 - CACHE_BITS)];
    if (cached->address == address)
        return cached->rule;
    if ((int64_t)address >= 0 || !kernel_reader_step(reader))
        return (OrcRule){ .type = ORC_NOT_CODE };
    *cached = (CachedRule){ address, read_rule(rules, reader, address) };
    return cached->rule;
}

static ModuleCode read_module(const KernelReader *reader, uint64_t module)
{
    uint64_t text = kernel_field_address(reader, module, FIELD_MODULE_TEXT);
    uint64_t arch = kernel_field_address(reader, module, FIELD_MODULE_ARCH);
    uint64_t start = kernel_load(reader, text, 0);
    return (ModuleCode){
        { start, start + (uint32_t)kernel_load_field(reader, text, FIELD_TEXT_SIZE) },
        { kernel_load_field(reader, arch, FIELD_ORC_ADDRESSES),
          kernel_load_field(reader, arch, FIELD_ORC_ENTRIES),
          kernel_load_field(reader, arch, FIELD_ORC_COUNT) },
    };
}

// Distributions backport changes to the format, so it is told from the entry for the start of a
// function, where only the return address is on the stack.
static bool probe_format(const KernelReader *reader, OrcFormat *format)
{
    OrcEntry entry;
    if (!search_table(reader, &reader->kernel->orc, reader->kernel->any_function, &entry))
        return false;
    for (size_t i = 0; i < G_N_ELEMENTS(numberings); i++) {
        *format = (OrcFormat){ numberings[i], .has_old_types = entry.flags == 0 };
        OrcRule rule = decode(*format, entry);
        if (rule.type == ORC_CALL && !rule.is_interrupt && rule.frame_base == ORC_FROM_SP &&
            rule.frame_offset == sizeof(uint64_t) && rule.bp_base == ORC_UNCHANGED)
            return true;
    }
    return false;
}

OrcRules *orc_rules_new(KernelReader *reader)
{
    const GuestKernel *kernel = reader->kernel;
    OrcFormat format = { numberings[0] };
    if (kernel->orc.count && !probe_format(reader, &format))
        return NULL;
    OrcRules *rules = g_new0(OrcRules, 1);
    rules->format = format;
    rules->modules = g_array_new(false, false, sizeof(ModuleCode));
    g_autoptr(GArray) modules = guest_kernel_list_modules(reader->memory, kernel);
    for (unsigned i = 0; kernel->fields.has_module_orc && i < modules->len; i++) {
        ModuleCode code = read_module(reader, g_array_index(modules, uint64_t, i));
        g_array_append_val(rules->modules, code);
    }
    return rules;
}

void orc_rules_free(OrcRules *rules)
{
    g_array_unref(rules->modules);
    g_free(rules);
}
