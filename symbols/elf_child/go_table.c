// The layouts are those of runtime.moduledata, _func and inlinedCall, in Go's runtime package.
#include "symbols/elf_child/go_table.h"

#include "symbols/protocol.h"

// The words of a module's description. A slice is an address, a length and a capacity.
enum {
    MODULE_HEADER = 0,
    MODULE_NAMES = 1,
    MODULE_PC_VALUES = 10,
    MODULE_RECORDS = 13,
    MODULE_INDEX = 16,
    MODULE_TEXT = 22,
    MODULE_FIRST_FUNC_DATA = 38, // releases move this one further on
    MODULE_WORDS = 48,
};

// Offsets in a function's record. Its tables of values follow it, and then its other data.
enum {
    RECORD_NAME = 4,
    RECORD_SP_DELTAS = 16,
    RECORD_TABLE_COUNT = 28,
    RECORD_FLAGS_FROM_END = 3,
    RECORD_DATA_COUNT_FROM_END = 1,
};

enum {
    MAX_HEADER_BYTES = 256,
    INDEX_ENTRY_BYTES = 8,
    TABLE_OF_INLINED_CALLS = 2,
    DATA_OF_INLINED_CALLS = 3,
    FLAG_TOP_FRAME = 1,
    FLAG_WRITES_SP = 2,
    MAX_CALL_CHAIN = 4 * MAX_INLINE_DEPTH,
};

#define ABSENT UINT32_MAX

static const struct GoLayout {
    uint32_t magic;
    unsigned record_bytes;
    unsigned call_bytes;
    unsigned call_name; // these two are offsets in an inlined call
    unsigned call_site;
} layouts[] = {
    { 0xfffffff0, 40, 20, 12, 16 }, // Go 1.18
    { 0xfffffff1, 44, 16, 4, 8 },   // Go 1.20
};

// Bytes

static GoBytes skip(GoBytes bytes, uint64_t count)
{
    return count < bytes.size ? (GoBytes){ bytes.data + count, bytes.size - count }
                              : (GoBytes){ 0 };
}

static uint32_t read_u32(GoBytes bytes, uint64_t offset)
{
    uint32_t value = ABSENT;
    bytes = skip(bytes, offset);
    if (bytes.size >= sizeof value)
        memcpy(&value, bytes.data, sizeof value);
    return value;
}

static bool take_varint(GoBytes *bytes, uint32_t *value)
{
    *value = 0;
    for (unsigned shift = 0; bytes->size && shift < 32; shift += 7) {
        uint8_t byte = *bytes->data;
        *bytes = skip(*bytes, 1);
        *value |= (uint32_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return true;
    }
    return false;
}

// From the address to the end of its segment.
static GoBytes read_memory(const GoSegment *segments, uint64_t address)
{
    for (const GoSegment *each = segments; each < segments + GO_MAX_SEGMENTS; each++) {
        if (address - each->address < each->bytes.size)
            return skip(each->bytes, address - each->address);
    }
    return (GoBytes){ 0 };
}

// Functions

typedef struct {
    GoBytes record; // empty if there is no such function
    uint32_t entry; // counts from the table's text
    uint32_t size;
} Function;

// The index ends with an entry that only tells where the last function ends.
static size_t count_functions(const GoTable *table)
{
    return MAX(table->index.size / INDEX_ENTRY_BYTES, 1) - 1;
}

static uint32_t read_entry(const GoTable *table, size_t number)
{
    return read_u32(table->index, number * INDEX_ENTRY_BYTES);
}

static Function read_function(const GoTable *table, size_t number)
{
    uint32_t entry = read_entry(table, number), end = read_entry(table, number + 1);
    GoBytes record = skip(table->records, read_u32(table->index, number * INDEX_ENTRY_BYTES + 4));
    if (record.size < table->layout->record_bytes || read_u32(record, 0) != entry || end <= entry ||
        end > read_entry(table, count_functions(table)))
        return (Function){ 0 };
    return (Function){ record, entry, end - entry };
}

// Leaves in OFFSET how far into the function the address lies.
static bool find_function(const GoTable *table, uint64_t address, Function *function,
                          uint32_t *offset)
{
    uint64_t wanted = address - table->text;
    size_t low = 0, high = count_functions(table);
    if (!high)
        return false;
    while (high - low > 1) {
        size_t middle = low + (high - low) / 2;
        *(read_entry(table, middle) <= wanted ? &low : &high) = middle;
    }
    *function = read_function(table, low);
    *offset = wanted - function->entry;
    return wanted - function->entry < function->size;
}

// A table is pairs of steps: of the value, which starts at -1, and of the offset up to which that
// holds.
static uint32_t find_value(const GoTable *table, uint32_t start, uint32_t offset)
{
    GoBytes steps = start ? skip(table->pc_values, start) : (GoBytes){ 0 };
    uint32_t value = ABSENT, change, length;
    for (uint64_t end = 0;
         take_varint(&steps, &change) && (change || !end) && take_varint(&steps, &length);) {
        value += (change >> 1) ^ -(change & 1);
        end += length;
        if (offset < end)
            return value;
    }
    return ABSENT;
}

// NULL unless a whole name begins there.
static const char *read_name(const GoTable *table, uint32_t offset)
{
    GoBytes name = skip(table->names, offset);
    bool is_whole = name.size && *name.data && (!offset || !name.data[-1]) &&
                    memchr(name.data, '\0', name.size);
    return is_whole ? (const char *)name.data : NULL;
}

// Inlined calls

typedef struct {
    const char *name; // NULL if the call is not sound
    uint32_t site;    // the offset of an instruction that stands for its caller
} Call;

// The offset of the function's tree of calls in the table's func_data.
static uint32_t find_tree(const GoTable *table, const Function *function)
{
    unsigned size = table->layout->record_bytes;
    uint64_t tables = read_u32(function->record, RECORD_TABLE_COUNT);
    if (!function->size || tables <= TABLE_OF_INLINED_CALLS ||
        function->record.data[size - RECORD_DATA_COUNT_FROM_END] <= DATA_OF_INLINED_CALLS)
        return ABSENT;
    return read_u32(function->record, size + 4 * (tables + DATA_OF_INLINED_CALLS));
}

static Call read_call(const GoTable *table, const Function *function, uint32_t tree,
                      uint64_t number)
{
    const struct GoLayout *layout = table->layout;
    GoBytes call = skip(table->func_data, tree + number * layout->call_bytes);
    uint32_t name = read_u32(call, layout->call_name), site = read_u32(call, layout->call_site);
    return (Call){ name && site < function->size ? read_name(table, name) : NULL, site };
}

// Innermost first. A chain that does not lead out to the function itself counts as none.
static size_t list_calls(const GoTable *table, const Function *function, uint32_t offset,
                         const char *names[MAX_CALL_CHAIN])
{
    uint32_t tree = find_tree(table, function);
    uint32_t numbers =
        read_u32(function->record, table->layout->record_bytes + 4 * TABLE_OF_INLINED_CALLS);
    for (size_t count = 0; tree != ABSENT && count < MAX_CALL_CHAIN; count++) {
        uint32_t number = find_value(table, numbers, offset);
        if (number == ABSENT)
            return count;
        Call call = read_call(table, function, tree, number);
        if (!call.name)
            break;
        names[count] = call.name;
        offset = call.site;
    }
    return 0;
}

// Finding the table

static bool has_sound_trees(const GoTable *table)
{
    enum {
        TRIED_TREES = 16
    };
    for (size_t i = 0, tried = 0; i < count_functions(table) && tried < TRIED_TREES; i++) {
        Function function = read_function(table, i);
        uint32_t tree = find_tree(table, &function);
        tried += tree != ABSENT;
        if (tree != ABSENT && !read_call(table, &function, tree, 0).name)
            return false;
    }
    return true;
}

// Nothing in the table tells Go's release, so it is the word that makes sense of the calls.
static GoBytes find_func_data(GoTable table, const GoSegment *segments, const uint64_t *module)
{
    for (unsigned word = MODULE_FIRST_FUNC_DATA; word < MODULE_WORDS; word++) {
        table.func_data = read_memory(segments, module[word]);
        if (table.func_data.size && has_sound_trees(&table))
            return table.func_data;
    }
    return (GoBytes){ 0 };
}

static GoBytes read_slice(const GoSegment *segments, const uint64_t *slice, size_t element_bytes)
{
    GoBytes bytes = read_memory(segments, slice[0]);
    return slice[1] <= bytes.size / element_bytes
               ? (GoBytes){ bytes.data, slice[1] * element_bytes }
               : (GoBytes){ 0 };
}

// After its magic, a header has two zeroes, and the sizes of an instruction and of a pointer.
static const struct GoLayout *find_layout(GoBytes header)
{
    for (size_t i = 0; i < G_N_ELEMENTS(layouts); i++) {
        if (read_u32(header, 0) == layouts[i].magic && read_u32(header, 4) == 0x08010000)
            return &layouts[i];
    }
    return NULL;
}

static GoTable read_module(const GoSegment *segments, const uint8_t *start)
{
    uint64_t module[MODULE_WORDS];
    memcpy(module, start, sizeof module);
    GoTable table = {
        .layout = find_layout(read_memory(segments, module[MODULE_HEADER])),
        .text = module[MODULE_TEXT],
        .index = read_slice(segments, module + MODULE_INDEX, INDEX_ENTRY_BYTES),
        .records = read_slice(segments, module + MODULE_RECORDS, 1),
        .names = read_slice(segments, module + MODULE_NAMES, 1),
        .pc_values = read_slice(segments, module + MODULE_PC_VALUES, 1),
    };
    if (!table.layout)
        return (GoTable){ 0 };
    table.func_data = find_func_data(table, segments, module);
    return table;
}

// A module is known by its first words, which point to a header and to the names right after that.
// The table itself may have no section of its own, and does not say where the inlined calls are.
GoTable go_table_find(const GoSegment segments[GO_MAX_SEGMENTS], GoBytes variables)
{
    GoTable table = { 0 };
    for (; !table.layout && variables.size >= MODULE_WORDS * sizeof(uint64_t);
         variables = skip(variables, sizeof(uint64_t))) {
        uint64_t first[MODULE_NAMES + 1];
        memcpy(first, variables.data, sizeof first);
        if (first[MODULE_NAMES] - first[MODULE_HEADER] - 1 < MAX_HEADER_BYTES)
            table = read_module(segments, variables.data);
    }
    return table;
}

GoTable go_table_of_image(const Image *image)
{
    Elf_Scn *section = image_section(image, ".go.module") ?: image_section(image, ".noptrdata");
    const Elf_Data *variables = elf_rawdata(section, NULL);
    if (!variables || !variables->d_buf)
        return (GoTable){ 0 };

    GoBytes file = { 0 };
    file.data = (const uint8_t *)elf_rawfile(image->elf, &file.size);
    GoSegment segments[GO_MAX_SEGMENTS] = { 0 };
    GElf_Phdr header;
    for (int i = 0, count = 0; count < GO_MAX_SEGMENTS && gelf_getphdr(image->elf, i, &header);
         i++) {
        GoBytes bytes = skip(file, header.p_offset);
        bytes.size = MIN(bytes.size, header.p_filesz);
        if (header.p_type == PT_LOAD)
            segments[count++] = (GoSegment){ header.p_vaddr, bytes };
    }
    return go_table_find(segments, (GoBytes){ variables->d_buf, variables->d_size });
}

// Asking

size_t go_table_name(const GoTable *table, uint64_t address, const char **names, size_t capacity)
{
    Function function;
    uint32_t offset;
    if (!find_function(table, address, &function, &offset) ||
        !(names[0] = read_name(table, read_u32(function.record, RECORD_NAME))))
        return 0;
    const char *calls[MAX_CALL_CHAIN];
    size_t count = 1;
    for (size_t left = list_calls(table, &function, offset, calls); left && count < capacity;)
        names[count++] = calls[--left];
    return count;
}

bool go_table_frame(const GoTable *table, uint64_t address, GoFrame *frame)
{
    Function function;
    uint32_t offset;
    if (!find_function(table, address, &function, &offset))
        return false;
    uint8_t flags = function.record.data[table->layout->record_bytes - RECORD_FLAGS_FROM_END];
    *frame = (GoFrame){
        .sp_delta = find_value(table, read_u32(function.record, RECORD_SP_DELTAS), offset),
        .is_outermost = flags & FLAG_TOP_FRAME,
        .writes_sp = flags & FLAG_WRITES_SP,
    };
    return frame->sp_delta <= INT32_MAX;
}
