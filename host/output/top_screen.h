// The interactive side of `top`: what is chosen, sorted and filtered, and the keys that change it.
#pragma once

#include "host/analysis/analysis.h"

typedef struct TopScreen TopScreen;

// What a key asks of whoever supplies the data.
typedef enum {
    TOP_NOTHING,
    TOP_QUIT,
    TOP_BACK,
    TOP_FORWARD,
    TOP_FIRST,
    TOP_LAST,
} TopRequest;

// Takes over the terminal. A replay starts paused, and offers the keys that move through time.
TopScreen *top_screen_new(bool is_replay, GError **error);
void top_screen_free(TopScreen *screen);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TopScreen, top_screen_free)

// Shows ANALYSIS, which must last until the next call. PLACE, such as "3/60", may be NULL.
bool top_screen_show(TopScreen *screen, Analysis *analysis, const char *place, GError **error);

// Acts on the keys that are waiting, up to the first that asks for something.
TopRequest top_screen_read_keys(TopScreen *screen);

void top_screen_resize(TopScreen *screen);
bool top_screen_is_paused(const TopScreen *screen);
