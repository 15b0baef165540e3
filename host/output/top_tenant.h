// The pages that `top` has for one tenant.
#pragma once

#include "host/output/top_page.h"

typedef struct TopTab TopTab;

// The page that KEY chooses, or NULL. The first is that of TOP_SUMMARY_KEY.
#define TOP_SUMMARY_KEY 's'
const TopTab *top_tenant_find_tab(int key);

// Fills PAGE for the tenant that is the one row of OVERVIEW. INCIDENT, which may be NULL, is said
// if the window has no finding of its own.
bool top_tenant_add(TopPage *page, Analysis *analysis, const Table *overview, const TopTab *tab,
                    const char *incident, GError **error);
