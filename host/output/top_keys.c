// What each key does.
#include "host/analysis/incident_list.h"
#include "host/output/terminal.h"
#include "host/output/top_state.h"

enum {
    ESCAPE = 27,
    DELETE = 127,
    MAX_TYPED = 64,
};

static const struct {
    char key;
    const char *column;
} orders[] = {
    { 0, NULL },           { 'c', "cpu_ns" },    { 'l', "lost_ns" },  { 'm', "resident_bytes" },
    { 'd', "disk_bytes" }, { 'N', "net_bytes" }, { 'x', "stall_ns" }, { 'w', "wait_ns" },
    { 't', "quota_ns" },   { 'e', "exits" },     { 'n', "tenant" },
};

static const struct {
    int key;
    TopRequest request;
} moves[] = {
    { -KEY_LEFT, { TOP_BACK } }, { -KEY_RIGHT, { TOP_FORWARD } }, { -KEY_HOME, { TOP_FIRST } },
    { -KEY_END, { TOP_LAST } },  { '+', { TOP_LONGER } },         { '=', { TOP_LONGER } },
    { '-', { TOP_SHORTER } },
};

static bool is_enter(int key)
{
    return key == '\n' || key == '\r' || key == -KEY_ENTER;
}

static int count_incidents(const TopScreen *screen)
{
    return screen->incidents ? (int)table_length(screen->incidents) : 0;
}

static void switch_to(TopScreen *screen, TopMode mode)
{
    screen->mode = mode;
    screen->shows_help = false;
    screen->scroll = 0;
}

static void choose_key(TopScreen *screen, const char *key)
{
    g_free(screen->chosen_key);
    screen->chosen_key = g_strdup(key);
}

static void choose_row(TopScreen *screen, int row)
{
    int count = screen->listed ? table_length(screen->listed) : 0;
    screen->chosen = CLAMP(row, 0, MAX(count - 1, 0));
    choose_key(screen, count ? table_text(screen->listed, screen->chosen, "tenant_key") : NULL);
}

// An incident of the whole host has no tenant to open.
static void open_tenant(TopScreen *screen, const char *key)
{
    choose_key(screen, key);
    screen->tab = top_tenant_find_tab(TOP_SUMMARY_KEY);
    switch_to(screen, key ? SHOWS_TENANT : SHOWS_TENANTS);
}

// Incidents

static TopRequest open_incident(TopScreen *screen, int row)
{
    if (row < 0 || row >= count_incidents(screen)) {
        switch_to(screen, SHOWS_INCIDENTS);
        return (TopRequest){ 0 };
    }
    screen->incident = row;
    screen->is_at_incident = screen->is_replay;
    open_tenant(screen, table_text(screen->incidents, row, "tenant_key"));
    return (TopRequest){ screen->is_replay ? TOP_GO_TO_SPAN : TOP_NOTHING,
                         .span = incident_span(screen->incidents, row) };
}

// After the last comes the first.
static TopRequest step_to_incident(TopScreen *screen, int step)
{
    int count = count_incidents(screen), row = 0;
    if (screen->is_at_incident || (!screen->is_replay && screen->incident >= 0)) {
        row = screen->incident + step;
    } else {
        while (row < count &&
               incident_span(screen->incidents, row).start_ns < screen->window.start_ns)
            row++;
        row -= step < 0;
    }
    return open_incident(screen, count ? (row + count) % count : -1);
}

static void list_incidents(TopScreen *screen)
{
    switch_to(screen, SHOWS_INCIDENTS);
    if (count_incidents(screen) == 0 || screen->is_at_incident)
        return;
    g_autoptr(Table) worst = incident_list_worst(screen->incidents, 1);
    screen->incident = top_find_incident(screen->incidents, worst, 0);
}

// Keys

static TopRequest type(TopScreen *screen, int key)
{
    bool is_time = screen->prompt == PROMPT_TIME;
    GString *text = is_time ? screen->time : screen->filter;
    bool is_rubout = key == -KEY_BACKSPACE || key == DELETE || key == '\b';
    if (key == ESCAPE)
        g_string_truncate(text, 0);
    else if (is_rubout && text->len > 0)
        g_string_truncate(text, g_utf8_prev_char(text->str + text->len) - text->str);
    else if (key > 0 && g_unichar_isprint(key) && text->len < MAX_TYPED)
        g_string_append_unichar(text, key);
    if (key == ESCAPE || is_enter(key))
        screen->prompt = PROMPT_NONE;
    bool goes = is_time && is_enter(key) && text->len > 0;
    return (TopRequest){ goes ? TOP_GO_TO_TIME : TOP_NOTHING, text->str };
}

static void press_in_tenants(TopScreen *screen, int key)
{
    size_t order = 0;
    while (order < G_N_ELEMENTS(orders) && g_strcmp0(orders[order].column, screen->sorted_by))
        order++;
    if (is_enter(key) && screen->listed && table_length(screen->listed) > 0)
        open_tenant(screen, table_text(screen->listed, screen->chosen, "tenant_key"));
    else if (key == ESCAPE)
        g_string_truncate(screen->filter, 0);
    else if (key == '/')
        screen->prompt = PROMPT_FILTER;
    else if (key == 'r')
        screen->is_reversed = !screen->is_reversed;
    else if (key == 's')
        top_screen_sort(screen, orders[(order + 1) % G_N_ELEMENTS(orders)].column);
    for (size_t i = 0; i < G_N_ELEMENTS(orders); i++)
        if (key == orders[i].key)
            top_screen_sort(screen, orders[i].column);
}

static void open_culprit(TopScreen *screen)
{
    int row = top_find_tenant(screen->overview, screen->chosen_key);
    const char *key = row >= 0 ? table_text(screen->overview, row, "culprit_key") : NULL;
    if (key)
        open_tenant(screen, key);
    else
        screen->message = g_strdup("It has no culprit in this time.");
}

static void press_in_tenant(TopScreen *screen, int key)
{
    const TopTab *tab = top_tenant_find_tab(key);
    if (key == ESCAPE || is_enter(key)) {
        switch_to(screen, SHOWS_TENANTS);
    } else if (key == 'o') {
        open_culprit(screen);
    } else if (tab) {
        screen->tab = tab;
        screen->scroll = 0;
    }
}

static TopRequest press(TopScreen *screen, int key)
{
    if (screen->prompt)
        return type(screen, key);
    if (key == 'q')
        return (TopRequest){ TOP_QUIT };
    for (size_t i = 0; screen->is_replay && i < G_N_ELEMENTS(moves); i++)
        if (key == moves[i].key)
            return moves[i].request;
    if (key == '\t' || key == ']' || key == -KEY_BTAB || key == '[')
        return step_to_incident(screen, key == '\t' || key == ']' ? 1 : -1);

    bool is_back = key == ESCAPE || is_enter(key);
    if (key == ' ' || key == 'p') {
        screen->is_paused = !screen->is_paused;
    } else if (key == '?' || key == 'h' || key == -KEY_F(1) || (screen->shows_help && is_back)) {
        screen->shows_help = !screen->shows_help;
        screen->scroll = 0;
    } else if (key == 'g' && screen->is_replay) {
        g_string_truncate(screen->time, 0);
        screen->prompt = PROMPT_TIME;
    } else if (key == 'i') {
        list_incidents(screen);
    } else if (screen->shows_help) {
        return (TopRequest){ 0 };
    } else if (screen->mode == SHOWS_TENANTS) {
        press_in_tenants(screen, key);
    } else if (screen->mode == SHOWS_TENANT) {
        press_in_tenant(screen, key);
    } else if (is_enter(key) && screen->incident >= 0) {
        return open_incident(screen, screen->incident);
    } else if (is_back) {
        switch_to(screen, SHOWS_TENANTS);
    }
    return (TopRequest){ 0 };
}

static int key_distance(const TopScreen *screen, int key)
{
    switch (screen->prompt ? 0 : key) {
    case -KEY_UP:
    case 'k':
        return -1;
    case -KEY_DOWN:
    case 'j':
        return 1;
    case -KEY_PPAGE:
        return -top_screen_body_lines(screen);
    case -KEY_NPAGE:
        return top_screen_body_lines(screen);
    default:
        return 0;
    }
}

static void move_by(TopScreen *screen, int distance)
{
    if (screen->shows_help || screen->mode == SHOWS_TENANT) {
        screen->scroll += distance;
    } else if (screen->mode == SHOWS_TENANTS) {
        choose_row(screen, screen->chosen + distance);
    } else if (count_incidents(screen) > 0) {
        screen->incident = CLAMP(screen->incident + distance, 0, count_incidents(screen) - 1);
        screen->is_at_incident = false;
        top_screen_compose(screen);
    }
}

// A request is followed by a show, which makes the page.
TopRequest top_screen_read_keys(TopScreen *screen)
{
    for (int key; (key = terminal_read_key());) {
        bool had_message = screen->message;
        g_clear_pointer(&screen->message, g_free);
        int distance = key_distance(screen, key);
        if (distance)
            move_by(screen, distance);
        TopRequest request = distance ? (TopRequest){ 0 } : press(screen, key);
        if (request.kind)
            return request;
        if (!distance || had_message)
            top_screen_compose(screen);
    }
    top_screen_draw(screen);
    return (TopRequest){ 0 };
}
