// The files of a guest's /proc, parted by '|': those of a reading in turn, and then each as maps.
#include "guest/reading.h"
#include "host/resolve/guest/meanings.h"

static const char *next_file(const char *path G_GNUC_UNUSED, void *data)
{
    char ***next = data;
    return **next ? *(*next)++ : NULL;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const uint64_t addresses[] = { 0, 0x401000, 0x401000, 0x7f0000001000, UINT64_MAX };
    g_autofree char *text = g_strndup((const char *)data, size);
    g_auto(GStrv) files = g_strsplit(text ?: "", "|", 0);
    g_autofree Reading *reading = g_new0(Reading, 1);
    reading_take(reading, next_file, &(char **){ files });

    g_autoptr(GuestMeanings) meanings = guest_meanings_new(addresses, G_N_ELEMENTS(addresses));
    for (int i = 0; files[i]; i++)
        guest_meanings_add(meanings, i + 1, files[i]);
    for (size_t i = 0; i < G_N_ELEMENTS(addresses); i++) {
        const GuestMapping *mapping = guest_meanings_find(meanings, i);
        g_assert_true(!mapping || (mapping->start <= addresses[i] && addresses[i] < mapping->end));
    }
    return 0;
}
