// The full screen, through ncurses. There is one, on standard input and output.
#pragma once

#include "host/output/top_page.h"

#include <curses.h>

bool terminal_open(GError **error);

// Leaves the terminal as it was found.
void terminal_close(void);

// Takes the size that the terminal has now, and gives it to LINES and COLS.
void terminal_resize(void);

// Fills line Y with escaped TEXT, cut to fit.
void terminal_draw(int y, const char *text, Style style, bool is_selected);

// A character, or minus one of ncurses' KEY_ codes. It is 0 if no key is waiting.
int terminal_read_key(void);
