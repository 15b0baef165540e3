// What `top` shows, as lines of text. It knows nothing of the terminal.
#pragma once

#include "host/analysis/analysis.h"

typedef enum {
    STYLE_PLAIN,
    STYLE_TITLE,
    STYLE_HEADING,
    STYLE_TROUBLE,
    STYLE_COUNT,
} Style;

typedef struct {
    char *text; // escaped
    Style style;
} Line;

typedef struct {
    GArray *lines;
    unsigned fixed; // so many of the first stay put while the rest scroll
    unsigned width;
} TopPage;

// Empties a page, which starts as zeroes.
void top_page_reset(TopPage *page, unsigned width);
void top_page_clear(TopPage *page);

void top_page_add_line(TopPage *page, const char *escaped, Style style);

// Adds TEXT, wrapped. A hint in it begins a new line.
void top_page_add_text(TopPage *page, const char *text, Style style);

// Keeps the lines so far from scrolling.
void top_page_fix(TopPage *page);

// Adds the heading, and a line for each row of an overview. SORTED_BY is a column, or NULL.
void top_page_add_tenants(TopPage *page, const Table *overview, const char *sorted_by);

// The same for a table of incident_list.h, whose rows are some of COUNT.
void top_page_add_incidents(TopPage *page, const Table *incidents, size_t count);

void top_page_add_help(TopPage *page, const GPtrArray *warnings);
