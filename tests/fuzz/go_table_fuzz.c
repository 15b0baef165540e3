// The input is all the memory of a Go program, from address 0.
#include "symbols/elf_child/go_table.h"

enum {
    ADDRESSES = 64,
    CAPACITY = 4,
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    GoSegment segments[GO_MAX_SEGMENTS] = { { 0, { data, size } } };
    GoTable table = go_table_find(segments, segments[0].bytes);
    for (uint64_t address = table.text; address != table.text + ADDRESSES; address++) {
        const char *names[CAPACITY];
        size_t count = go_table_name(&table, address, names, CAPACITY);
        g_assert_cmpuint(count, <=, CAPACITY);
        for (size_t i = 0; i < count; i++)
            g_assert_true(*names[i] && names[i] + strlen(names[i]) < (const char *)data + size);
        GoFrame frame;
        go_table_frame(&table, address, &frame);
    }
    return 0;
}
