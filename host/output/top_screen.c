#include "host/output/top_screen.h"

#include "host/analysis/overview.h"
#include "host/output/escape.h"
#include "host/output/terminal.h"

#include <string.h>

enum {
    ESCAPE = 27,
    DELETE = 127,
    FRAME_LINES = 3, // the title, the heading and the foot
    MAX_FILTER = 64,
};

static const struct {
    char key;
    const char *label;
    const char *column; // NULL for the overview's own order
} orders[] = {
    { 0, "CPU+lost", NULL },      { 'c', "CPU", "cpu_ns" },   { 'l', "lost", "lost_ns" },
    { 'x', "stall", "stall_ns" }, { 'w', "wait", "wait_ns" }, { 't', "quota", "quota_ns" },
    { 'e', "exits", "exits" },    { 'n', "name", "tenant" },
};

struct TopScreen {
    Analysis *analysis;
    char *title;
    Table *overview; // NULL until the first interval is in
    Table *listed;   // its rows that pass the filter, in order
    GArray *page;
    char *stall;      // the latest long one, which would otherwise be gone within a second
    int64_t stall_ns; // the start of the window that had it

    size_t order;
    bool is_reversed;
    GString *filter;
    char *chosen_key; // NULL while the choice is simply the first row
    int chosen;
    int scroll;

    bool is_replay;
    bool is_paused;
    bool is_typing;
    bool shows_tenant;
    bool shows_help;
};

static bool shows_list(const TopScreen *screen)
{
    return !screen->shows_tenant && !screen->shows_help;
}

static bool shows_stall(const TopScreen *screen)
{
    return screen->stall && shows_list(screen) && LINES > FRAME_LINES + 1;
}

static int body_lines(const TopScreen *screen)
{
    return MAX(LINES - FRAME_LINES - shows_stall(screen), 1);
}

static int find_row(const Table *table, const char *key)
{
    for (size_t row = 0; key && row < table_length(table); row++)
        if (g_strcmp0(table_text(table, row, "tenant_key"), key) == 0)
            return row;
    return -1;
}

static void list_tenants(TopScreen *screen)
{
    const Table *all = screen->overview;
    g_clear_pointer(&screen->listed, table_free);
    screen->listed = table_new_like(all);
    const char *column = orders[screen->order].column;
    for (size_t i = 0; i < table_length(all); i++) {
        size_t row = screen->is_reversed && !column ? table_length(all) - 1 - i : i;
        if (strcasestr(table_text(all, row, "tenant") ?: "", screen->filter->str))
            table_add_row(screen->listed, all, row);
    }
    if (column)
        table_sort(screen->listed, column, screen->is_reversed == g_str_equal(column, "tenant"));
    screen->chosen = MAX(find_row(screen->listed, screen->chosen_key), 0);
}

static void add_chosen_tenant(TopScreen *screen)
{
    g_autoptr(GError) error = NULL;
    int row = find_row(screen->overview, screen->chosen_key);
    if (row < 0)
        top_page_add_text(screen->page, "This tenant did not run in this interval.", STYLE_PLAIN,
                          COLS);
    else if (!top_page_add_tenant(screen->page, screen->analysis, screen->overview, row, COLS,
                                  &error))
        top_page_add_text(screen->page, error->message, STYLE_TROUBLE, COLS);
}

static void make_page(TopScreen *screen)
{
    g_array_set_size(screen->page, 0);
    if (!screen->overview)
        return;
    list_tenants(screen);
    if (screen->shows_help)
        top_page_add_help(screen->page, table_warnings(screen->overview), COLS);
    else if (screen->shows_tenant)
        add_chosen_tenant(screen);
    else
        top_page_add_tenants(screen->page, screen->listed, orders[screen->order].column, COLS);
}

static void draw_title(const TopScreen *screen)
{
    g_autoptr(GString) title = g_string_new(screen->is_paused ? "PAUSED  " : "");
    escape_append(title, screen->title ?: "Measuring...");
    terminal_draw(0, title->str, STYLE_TITLE, false);
}

static void describe_list(const TopScreen *screen, GString *foot)
{
    g_string_append_printf(foot, "s sort: %s%s  / filter", orders[screen->order].label,
                           screen->is_reversed ? ", reversed" : "");
    if (screen->filter->len > 0)
        escape_append(g_string_append(foot, ": "), screen->filter->str);
    g_string_append(foot, "  Enter open");
}

static void draw_foot(const TopScreen *screen)
{
    g_autoptr(GString) foot = g_string_new(NULL);
    if (screen->is_typing) {
        escape_append(g_string_append(foot, "Filter: "), screen->filter->str);
        terminal_draw(LINES - 1, g_string_append(foot, "_")->str, STYLE_HEADING, false);
        return;
    }
    bool has_warnings = screen->overview && table_warnings(screen->overview)->len > 0;
    g_string_append_printf(foot, "q quit  ? %s  ", has_warnings ? "WARNINGS" : "help");
    if (shows_list(screen))
        describe_list(screen, foot);
    else
        g_string_append(foot, "Esc back  Up/Down scroll");
    g_string_append(foot, screen->is_replay ? "  Left/Right time" : "  Space pause");
    terminal_draw(LINES - 1, foot->str, STYLE_HEADING, false);
}

// The first line of a page stays put, and the rest scrolls.
static void draw(TopScreen *screen)
{
    int length = (int)screen->page->len - 1;
    if (shows_list(screen))
        screen->scroll =
            CLAMP(screen->scroll, screen->chosen - body_lines(screen) + 1, screen->chosen);
    screen->scroll = CLAMP(screen->scroll, 0, MAX(length - body_lines(screen), 0));

    erase();
    draw_title(screen);
    for (int y = 0; y <= MIN(length, body_lines(screen)); y++) {
        int index = y ? y + screen->scroll : 0;
        const Line *line = &g_array_index(screen->page, Line, index);
        terminal_draw(1 + y, line->text, line->style,
                      shows_list(screen) && index == screen->chosen + 1);
    }
    if (shows_stall(screen))
        terminal_draw(LINES - 2, screen->stall, STYLE_TROUBLE, false);
    draw_foot(screen);
    refresh();
}

static void choose(TopScreen *screen, int row)
{
    int count = screen->listed ? table_length(screen->listed) : 0;
    g_clear_pointer(&screen->chosen_key, g_free);
    screen->chosen = CLAMP(row, 0, MAX(count - 1, 0));
    if (count > 0)
        screen->chosen_key = g_strdup(table_text(screen->listed, screen->chosen, "tenant_key"));
}

static int key_distance(const TopScreen *screen, int key)
{
    switch (key) {
    case -KEY_UP:
    case 'k':
        return -1;
    case -KEY_DOWN:
    case 'j':
        return 1;
    case -KEY_PPAGE:
        return -body_lines(screen);
    case -KEY_NPAGE:
        return body_lines(screen);
    default:
        return 0;
    }
}

static TopRequest key_request(int key)
{
    switch (key) {
    case 'q':
        return TOP_QUIT;
    case -KEY_LEFT:
        return TOP_BACK;
    case -KEY_RIGHT:
        return TOP_FORWARD;
    case -KEY_HOME:
        return TOP_FIRST;
    case -KEY_END:
        return TOP_LAST;
    default:
        return TOP_NOTHING;
    }
}

static bool is_enter(int key)
{
    return key == '\n' || key == '\r' || key == -KEY_ENTER;
}

static void type_filter(TopScreen *screen, int key)
{
    GString *filter = screen->filter;
    bool is_rubout = key == -KEY_BACKSPACE || key == DELETE || key == '\b';
    if (key == ESCAPE)
        g_string_truncate(filter, 0);
    else if (is_rubout && filter->len > 0)
        g_string_truncate(filter, g_utf8_prev_char(filter->str + filter->len) - filter->str);
    else if (key > 0 && g_unichar_isprint(key) && filter->len < MAX_FILTER)
        g_string_append_unichar(filter, key);
    screen->is_typing = key != ESCAPE && !is_enter(key);
}

static void press_in_list(TopScreen *screen, int key)
{
    if (is_enter(key)) {
        choose(screen, screen->chosen);
        screen->shows_tenant = screen->chosen_key;
        screen->scroll = 0;
    } else if (key == ESCAPE) {
        g_string_truncate(screen->filter, 0);
    } else if (key == '/') {
        screen->is_typing = true;
    } else if (key == 'r') {
        screen->is_reversed = !screen->is_reversed;
    } else if (key == 's') {
        screen->order = (screen->order + 1) % G_N_ELEMENTS(orders);
    }
    for (size_t i = 0; i < G_N_ELEMENTS(orders); i++)
        if (key == orders[i].key)
            screen->order = i;
}

static void press(TopScreen *screen, int key)
{
    if (screen->is_typing) {
        type_filter(screen, key);
    } else if (key == ' ' || key == 'p') {
        screen->is_paused = !screen->is_paused;
    } else if (key == '?' || key == 'h' || key == -KEY_F(1)) {
        screen->shows_help = !screen->shows_help;
        screen->scroll = 0;
    } else if (shows_list(screen)) {
        press_in_list(screen, key);
    } else if (key == ESCAPE || is_enter(key)) {
        screen->shows_tenant &= screen->shows_help;
        screen->shows_help = false;
    }
    make_page(screen);
}

TopRequest top_screen_read_keys(TopScreen *screen)
{
    TopRequest request = TOP_NOTHING;
    for (int key; request == TOP_NOTHING && (key = terminal_read_key());) {
        int distance = screen->is_typing ? 0 : key_distance(screen, key);
        request = screen->is_typing ? TOP_NOTHING : key_request(key);
        if (distance && shows_list(screen))
            choose(screen, screen->chosen + distance);
        else if (distance)
            screen->scroll += distance;
        else if (request == TOP_NOTHING)
            press(screen, key);
    }
    draw(screen);
    return request;
}

// A replay may go back to before it.
static void remember_stall(TopScreen *screen)
{
    int64_t start_ns = recording_window(analysis_recording(screen->analysis)).start_ns;
    g_autofree char *stall = overview_stall(screen->analysis);
    if (!stall && start_ns >= screen->stall_ns)
        return;
    g_free(screen->stall);
    screen->stall = stall ? escape_text(stall) : NULL;
    screen->stall_ns = start_ns;
}

bool top_screen_show(TopScreen *screen, Analysis *analysis, const char *place, GError **error)
{
    g_clear_pointer(&screen->overview, table_free);
    g_clear_pointer(&screen->title, g_free);
    screen->analysis = analysis;
    screen->overview = overview_compute(analysis, error);
    g_autofree char *title = overview_title(analysis);
    screen->title = place ? g_strdup_printf("%s  %s", place, title) : g_strdup(title);
    remember_stall(screen);
    make_page(screen);
    draw(screen);
    return screen->overview;
}

void top_screen_resize(TopScreen *screen)
{
    terminal_resize();
    make_page(screen);
    draw(screen);
}

bool top_screen_is_paused(const TopScreen *screen)
{
    return screen->is_paused;
}

TopScreen *top_screen_new(bool is_replay, GError **error)
{
    if (!terminal_open(error))
        return NULL;
    TopScreen *screen = g_new(TopScreen, 1);
    *screen = (TopScreen){
        .page = top_page_new(),
        .filter = g_string_new(NULL),
        .is_replay = is_replay,
        .is_paused = is_replay,
    };
    draw(screen);
    return screen;
}

void top_screen_free(TopScreen *screen)
{
    if (!screen)
        return;
    terminal_close();
    table_free(screen->overview);
    table_free(screen->listed);
    g_array_unref(screen->page);
    g_string_free(screen->filter, true);
    g_free(screen->chosen_key);
    g_free(screen->title);
    g_free(screen->stall);
    g_free(screen);
}
