// The keys, causes and names that the page's data repeats. Each is written once, and goes by its
// number elsewhere.
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdio.h>

typedef struct PageTexts PageTexts;

PageTexts *page_texts_new(void);
void page_texts_free(PageTexts *texts);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(PageTexts, page_texts_free)

// NULL is number 0.
unsigned page_texts_number(PageTexts *texts, const char *text);
bool page_texts_have(const PageTexts *texts, const char *text);

// A JSON array, which begins with null.
void page_texts_write(const PageTexts *texts, FILE *out);
