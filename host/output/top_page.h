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

// An array of Line, which frees their text.
GArray *top_page_new(void);

// Adds the heading, and a line for each row of an overview. SORTED_BY is a column, or NULL.
void top_page_add_tenants(GArray *page, Table *overview, const char *sorted_by, unsigned width);

// Adds one row of the overview, with its findings and its rows of the views.
bool top_page_add_tenant(GArray *page, Analysis *analysis, Table *overview, size_t row,
                         unsigned width, GError **error);

void top_page_add_help(GArray *page, const GPtrArray *warnings, unsigned width);

// Adds TEXT, wrapped.
void top_page_add_text(GArray *page, const char *text, Style style, unsigned width);
