#include "host/recording/block.h"

#include <zlib.h>

// The input gets a true checksum, as a forged recording's blocks would have.
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    uint32_t checksum = GUINT32_TO_LE(crc32_z(0, data, size));
    g_autoptr(GByteArray) block = g_byte_array_new();
    g_byte_array_append(block, (const uint8_t *)&checksum, sizeof(checksum));
    g_byte_array_append(block, data, size);

    g_autoptr(Tally) tally = tally_new(series_get(SERIES_USAGE));
    if (!block_unpack(block->data, block->len, tally))
        return 0;

    g_autoptr(GBytes) packed = block_pack(tally);
    g_autoptr(Tally) again = tally_new(series_get(SERIES_USAGE));
    g_assert_true(block_unpack(g_bytes_get_data(packed, NULL), g_bytes_get_size(packed), again));
    size_t row_size = tally_width(tally) * sizeof(int64_t);
    g_assert_cmpmem(tally_row(again, 0), tally_count(again) * row_size, tally_row(tally, 0),
                    tally_count(tally) * row_size);
    return 0;
}
