// What top_screen.c, which draws, shares with top_keys.c.
#pragma once

#include "host/output/top_screen.h"
#include "host/output/top_tenant.h"

typedef enum {
    SHOWS_TENANTS,
    SHOWS_TENANT,
    SHOWS_INCIDENTS,
} TopMode;

typedef enum {
    PROMPT_NONE,
    PROMPT_FILTER,
    PROMPT_TIME,
} TopPrompt;

struct TopScreen {
    Analysis *analysis;
    Span window;
    char *title;
    Table *overview;  // NULL until the first interval is in
    Table *listed;    // its rows that pass the filter, in order
    Table *incidents; // NULL until some time has been judged
    Table *worst;     // the few of those that are shown below the tenants
    char *stall;      // the latest long one, which would otherwise be gone within a second
    char *message;
    TopPage page;
    TopPage pane; // below the page

    TopMode mode;
    bool shows_help; // over any mode
    const TopTab *tab;
    int scroll;
    const char *sorted_by; // interned; NULL for the overview's own order
    bool is_reversed;
    size_t limit;
    GString *filter;
    char *chosen_key; // NULL while the choice is simply the first row
    int chosen;
    int incident;        // the row that is chosen, or was last opened; or -1
    bool is_at_incident; // the window is still that one's

    bool is_replay;
    bool is_paused;
    TopPrompt prompt;
    GString *time;
};

// The first row that has KEY as its tenant's, or -1.
int top_find_tenant(const Table *table, const char *key);

// The row of INCIDENTS that is OTHER_ROW in another such table, or -1.
int top_find_incident(const Table *incidents, const Table *other, int other_row);

int top_screen_body_lines(const TopScreen *screen);

// Makes the page and the pane again, after anything but the choice of a tenant has changed.
void top_screen_compose(TopScreen *screen);
void top_screen_draw(TopScreen *screen);
