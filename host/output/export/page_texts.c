#include "host/output/export/page_texts.h"

#include "host/output/escape.h"

struct PageTexts {
    GHashTable *numbers;
    GString *json;
};

PageTexts *page_texts_new(void)
{
    PageTexts *texts = g_new(PageTexts, 1);
    texts->numbers = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    texts->json = g_string_new("null");
    return texts;
}

void page_texts_free(PageTexts *texts)
{
    g_hash_table_unref(texts->numbers);
    g_string_free(texts->json, true);
    g_free(texts);
}

unsigned page_texts_number(PageTexts *texts, const char *text)
{
    unsigned number = text ? GPOINTER_TO_UINT(g_hash_table_lookup(texts->numbers, text)) : 0;
    if (text && !number) {
        number = g_hash_table_size(texts->numbers) + 1;
        g_hash_table_insert(texts->numbers, g_strdup(text), GUINT_TO_POINTER(number));
        g_string_append_c(texts->json, ',');
        escape_append_json(texts->json, text);
    }
    return number;
}

bool page_texts_have(const PageTexts *texts, const char *text)
{
    return text && g_hash_table_contains(texts->numbers, text);
}

void page_texts_write(const PageTexts *texts, FILE *out)
{
    fprintf(out, "[%s]", texts->json->str);
}
