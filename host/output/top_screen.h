// The interactive side of `top`: what is chosen, sorted and filtered, and the keys that change it.
#pragma once

#include "host/analysis/analysis.h"

typedef struct TopScreen TopScreen;

// What a key asks of whoever supplies the data. Only a replay is asked to move.
typedef struct {
    enum {
        TOP_NOTHING,
        TOP_QUIT,
        TOP_BACK,
        TOP_FORWARD,
        TOP_FIRST,
        TOP_LAST,
        TOP_LONGER,
        TOP_SHORTER,
        TOP_GO_TO_TIME,
        TOP_GO_TO_SPAN,
    } kind;
    const char *time; // as it was typed
    Span span;
} TopRequest;

// Takes over the terminal. A replay starts paused, and offers the keys that move through time. It
// lists LIMIT tenants at most, if that is not 0.
TopScreen *top_screen_new(bool is_replay, size_t limit, GError **error);
void top_screen_free(TopScreen *screen);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TopScreen, top_screen_free)

// Shows ANALYSIS, which must last until the next call, and takes over its OVERVIEW. PLACE, such as
// "3/60", may be NULL.
void top_screen_show(TopScreen *screen, Analysis *analysis, Table *overview, const char *place);

// COLUMN is one of the overview's. It takes effect at the next show.
void top_screen_sort(TopScreen *screen, const char *column);

// Takes over a table of incident_list.h.
void top_screen_take_incidents(TopScreen *screen, Table *incidents);
const Table *top_screen_incidents(const TopScreen *screen); // NULL before any were given

// Shows MESSAGE until the next key.
void top_screen_tell(TopScreen *screen, const char *message);

// Acts on the keys that are waiting, up to the first that asks for something.
TopRequest top_screen_read_keys(TopScreen *screen);

void top_screen_resize(TopScreen *screen);
bool top_screen_is_paused(const TopScreen *screen);
