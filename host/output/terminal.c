#define NCURSES_WIDECHAR 1

#include "host/output/terminal.h"

#include <locale.h>
#include <sys/ioctl.h>
#include <unistd.h>
#include <wchar.h>

enum {
    ESCAPE_DELAY_MS = 50,
    TROUBLE_COLOURS = 1,
    HEADING_COLOURS
};

static SCREEN *screen;
static attr_t styles[STYLE_COUNT];

static void choose_styles(void)
{
    const char *no_colour = g_getenv("NO_COLOR");
    styles[STYLE_TITLE] = A_BOLD;
    styles[STYLE_HEADING] = A_UNDERLINE;
    styles[STYLE_TROUBLE] = A_BOLD;
    if ((no_colour && *no_colour) || !has_colors() || start_color() == ERR)
        return;
    use_default_colors();
    init_pair(TROUBLE_COLOURS, COLOR_RED, -1);
    init_pair(HEADING_COLOURS, COLOR_BLACK, COLOR_CYAN);
    styles[STYLE_TROUBLE] = COLOR_PAIR(TROUBLE_COLOURS);
    styles[STYLE_HEADING] = COLOR_PAIR(HEADING_COLOURS);
}

bool terminal_open(GError **error)
{
    // sudo and ssh often drop the locale, though the terminal takes UTF-8 as before.
    if (MB_CUR_MAX == 1)
        setlocale(LC_CTYPE, "C.UTF-8");
    screen = newterm(NULL, stdout, stdin);
    if (screen && !tigetstr("cup"))
        terminal_close();
    if (!screen) {
        g_set_error(error, ANALYSIS_ERROR, 0,
                    "TERM=%s: this terminal is unknown, or cannot move its cursor" HINT
                    "try TERM=xterm, or pass -b",
                    g_getenv("TERM") ?: "");
        return false;
    }
    cbreak();
    noecho();
    curs_set(0);
    keypad(stdscr, true);
    nodelay(stdscr, true);
    set_escdelay(ESCAPE_DELAY_MS);
    choose_styles();
    return true;
}

void terminal_close(void)
{
    endwin();
    g_clear_pointer(&screen, delscreen);
}

void terminal_resize(void)
{
    struct winsize size;
    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_row > 0 && size.ws_col > 0)
        resizeterm(size.ws_row, size.ws_col);
}

void terminal_draw(int y, const char *text, Style style, bool is_selected)
{
    attr_t attributes = styles[style] | (is_selected ? A_REVERSE : 0);
    if (move(y, 0) == ERR)
        return;
    hline(' ' | attributes, COLS);
    attrset(attributes);
    for (int x = 0; *text; text = g_utf8_next_char(text)) {
        wchar_t character = g_utf8_get_char(text);
        if (wcwidth(character) < 0)
            character = '?';
        x += wcwidth(character);
        if (x > COLS)
            break;
        addnwstr(&character, 1);
    }
    attrset(A_NORMAL);
}

int terminal_read_key(void)
{
    wint_t key;
    int kind = get_wch(&key);
    return kind == ERR ? 0 : kind == KEY_CODE_YES ? -(int)key : (int)key;
}
