// The files of a guest's /proc, parted by '|': those of a reading in turn, and then each as maps.
// The whole is also each of the small files.
#include "guest/reading.h"
#include "host/guests/resources.h"
#include "host/guests/symbols/inferred_symbols.h"
#include "host/guests/symbols/proc_text.h"

static const char *next_file(const char *path G_GNUC_UNUSED, void *data)
{
    char ***next = data;
    return **next ? *(*next)++ : NULL;
}

static void try_small_files(const char *text)
{
    g_hash_table_unref(proc_text_children(text));
    g_assert_cmpint(proc_text_inner_pid(text, 1), >=, 0);
    g_free(proc_text_root_mount(text));
    g_autoptr(GArray) resources = guest_resources_new();
    guest_resources_parse(resources, ACCESS_MMIO, text);
    g_assert_cmpuint(resources->len, <=, MAX_RESOURCES);
    g_autofree char *modules = proc_text_summarize_modules(text);
    g_assert_cmpuint(strlen(modules), <=, text ? strlen(text) : 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const uint64_t addresses[] = { 0, 0x401000, 0x401000, 0x7f0000001000, UINT64_MAX };
    g_autofree char *text = g_strndup((const char *)data, size);
    try_small_files(text);
    g_auto(GStrv) files = g_strsplit(text ?: "", "|", 0);
    g_autofree Reading *reading = g_new0(Reading, 1);
    reading_take(reading, next_file, &(char **){ files });

    g_autoptr(InferredSymbols) inferred = inferred_symbols_new(addresses, G_N_ELEMENTS(addresses));
    for (int i = 0; files[i]; i++)
        inferred_symbols_add(inferred, i + 1, files[i]);
    for (size_t i = 0; i < G_N_ELEMENTS(addresses); i++) {
        const GuestMapping *mapping = inferred_symbols_find(inferred, i);
        g_assert_true(!mapping || (mapping->start <= addresses[i] && addresses[i] < mapping->end));
    }
    return 0;
}
