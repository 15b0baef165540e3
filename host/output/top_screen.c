#include "host/analysis/incident_list.h"
#include "host/analysis/overview.h"
#include "host/analysis/views.h"
#include "host/output/escape.h"
#include "host/output/terminal.h"
#include "host/output/top_state.h"

#include <string.h>

enum {
    FRAME_LINES = 2, // the title and the foot
    FIRST_INCIDENTS = 3,
    PETTY_DIVISOR = 100, // of a CPU
};

int top_find_tenant(const Table *table, const char *key)
{
    for (size_t row = 0; key && row < table_length(table); row++)
        if (g_strcmp0(table_text(table, row, "tenant_key"), key) == 0)
            return row;
    return -1;
}

static bool have_same(const Table *a, size_t a_row, const Table *b, size_t b_row,
                      const char *column)
{
    return g_strcmp0(table_text(a, a_row, column), table_text(b, b_row, column)) == 0;
}

int top_find_incident(const Table *incidents, const Table *other, int other_row)
{
    for (size_t row = 0; other_row >= 0 && row < table_length(incidents); row++)
        if (incident_span(incidents, row).start_ns == incident_span(other, other_row).start_ns &&
            have_same(incidents, row, other, other_row, "tenant_key") &&
            have_same(incidents, row, other, other_row, "code"))
            return row;
    return -1;
}

// Composing

// Everybody waits a little for somebody, and their names would hide those that matter.
static void hide_petty_causes(Table *tenants)
{
    for (size_t row = 0; row < table_length(tenants); row++) {
        if (table_real(tenants, row, "lost_ns") * PETTY_DIVISOR < table_duration(tenants) &&
            table_figure(tenants, row, "stall_ns") <= 0) {
            table_set_figure(tenants, row, "cause", UNKNOWN);
            table_set_figure(tenants, row, "culprit", UNKNOWN);
        }
    }
}

static void list_tenants(TopScreen *screen)
{
    const Table *all = screen->overview;
    g_clear_pointer(&screen->listed, table_free);
    screen->listed = table_new_like(all);
    const char *column = screen->sorted_by;
    for (size_t i = 0; i < table_length(all); i++) {
        size_t row = screen->is_reversed && !column ? table_length(all) - 1 - i : i;
        if (strcasestr(table_text(all, row, "tenant") ?: "", screen->filter->str))
            table_add_row(screen->listed, all, row);
    }
    if (column)
        table_sort(screen->listed, column, screen->is_reversed == table_rises(all, column));
    table_truncate(screen->listed, screen->limit ?: SIZE_MAX);
    hide_petty_causes(screen->listed);
    screen->chosen = MAX(top_find_tenant(screen->listed, screen->chosen_key), 0);
}

static bool has_incidents(const TopScreen *screen)
{
    return screen->incidents && table_length(screen->incidents) > 0;
}

static const char *incident_text(const TopScreen *screen, const char *column)
{
    return screen->incident >= 0 ? table_text(screen->incidents, screen->incident, column) : NULL;
}

static void compose_tenants(TopScreen *screen)
{
    top_page_add_tenants(&screen->page, screen->listed, screen->sorted_by);
    if (has_incidents(screen))
        top_page_add_incidents(&screen->pane, screen->worst, table_length(screen->incidents));
    if (screen->is_at_incident)
        top_page_add_text(&screen->pane, incident_text(screen, "finding") ?: "", STYLE_TROUBLE);
    else if (screen->stall)
        top_page_add_text(&screen->pane, screen->stall, STYLE_TROUBLE);
}

static void compose_tenant(TopScreen *screen)
{
    bool is_victim = screen->is_at_incident &&
                     !g_strcmp0(incident_text(screen, "tenant_key"), screen->chosen_key);
    const char *incident = is_victim ? incident_text(screen, "finding") : NULL;
    int row = top_find_tenant(screen->overview, screen->chosen_key);
    if (row < 0) {
        const Filter *filter = analysis_filter(screen->analysis);
        top_page_add_text(&screen->page,
                          filter->tenants || filter->victim
                              ? "This tenant did not run in this time, or the filters hide it."
                              : "This tenant did not run in this time.",
                          STYLE_PLAIN);
        top_page_add_text(&screen->page, incident ?: "", STYLE_TROUBLE);
        return;
    }
    g_autoptr(Table) one = table_new_like(screen->overview);
    table_add_row(one, screen->overview, row);
    g_autoptr(GError) error = NULL;
    if (!top_tenant_add(&screen->page, screen->analysis, one, screen->tab, incident, &error))
        top_page_add_text(&screen->page, error->message, STYLE_TROUBLE);
}

static void compose_incidents(TopScreen *screen)
{
    if (has_incidents(screen)) {
        top_page_add_incidents(&screen->page, screen->incidents, table_length(screen->incidents));
        top_page_add_text(&screen->pane, incident_text(screen, "finding") ?: "", STYLE_PLAIN);
    } else if (screen->incidents) {
        g_autofree char *why = view_explain_empty(screen->analysis, view_find("incidents", NULL));
        g_autofree char *text =
            g_strdup_printf("(%s; a tenant's advice says what was checked)", why);
        top_page_add_text(&screen->page, text, STYLE_PLAIN);
    } else {
        top_page_add_text(&screen->page,
                          screen->is_replay ? "The incidents could not be read."
                                            : "Nothing is judged yet: that takes ten seconds.",
                          STYLE_PLAIN);
    }
}

void top_screen_compose(TopScreen *screen)
{
    top_page_reset(&screen->page, COLS);
    top_page_reset(&screen->pane, COLS);
    if (screen->message)
        top_page_add_text(&screen->pane, screen->message, STYLE_TROUBLE);
    if (!screen->overview)
        return;
    list_tenants(screen);
    if (screen->shows_help)
        top_page_add_help(&screen->page, table_warnings(screen->overview));
    else if (screen->mode == SHOWS_TENANT)
        compose_tenant(screen);
    else if (screen->mode == SHOWS_INCIDENTS)
        compose_incidents(screen);
    else
        compose_tenants(screen);
}

// Drawing

static int pane_lines(const TopScreen *screen)
{
    return CLAMP((LINES - FRAME_LINES) / 2, 0, (int)screen->pane.lines->len);
}

int top_screen_body_lines(const TopScreen *screen)
{
    return MAX(LINES - FRAME_LINES - (int)screen->page.fixed - pane_lines(screen), 1);
}

static void draw_title(const TopScreen *screen)
{
    g_autoptr(GString) title = g_string_new(screen->is_paused ? "PAUSED  " : "");
    escape_append(title, screen->title ?: screen->is_replay ? "Reading..." : "Measuring...");
    terminal_draw(0, title->str, STYLE_TITLE, false);
}

static const char *name_order(const TopScreen *screen)
{
    for (const Display *display = screen->overview ? table_layout(screen->overview) : NULL;
         display && display->column; display++)
        if (!g_strcmp0(display->column, screen->sorted_by))
            return display->heading;
    return screen->sorted_by ?: "load";
}

// What matters most comes first, since a narrow terminal cuts the end.
static void describe_keys(const TopScreen *screen, GString *foot)
{
    bool has_warnings = screen->overview && table_warnings(screen->overview)->len > 0;
    g_string_append_printf(foot, "q quit  ? %s  ", has_warnings ? "WARNINGS" : "help");
    if (screen->shows_help) {
        g_string_append(foot, "Esc back  Up/Down scroll");
        return;
    }
    if (screen->mode == SHOWS_INCIDENTS) {
        g_string_append(foot, "Esc back  Up/Down choose  Enter open");
        return;
    }
    if (screen->mode == SHOWS_TENANT) {
        g_string_append(foot, "Esc back  o culprit  Up/Down scroll");
    } else {
        if (screen->filter->len > 0) {
            escape_append(g_string_append(foot, "/ filter: "), screen->filter->str);
            g_string_append(foot, "  ");
        }
        g_string_append_printf(foot, "Enter open  i incidents  s sort: %s%s", name_order(screen),
                               screen->is_reversed ? ", reversed" : "");
    }
    g_string_append(foot, screen->is_replay ? "  g Left/Right time" : "  Space pause");
}

static void draw_foot(const TopScreen *screen)
{
    g_autoptr(GString) foot = g_string_new(NULL);
    if (screen->prompt == PROMPT_FILTER)
        escape_append(g_string_append(foot, "Filter: "), screen->filter->str);
    else if (screen->prompt == PROMPT_TIME)
        escape_append(g_string_append(foot, "Go to (03:12, 90, -5m): "), screen->time->str);
    else
        describe_keys(screen, foot);
    g_string_append(foot, screen->prompt ? "_" : "");
    terminal_draw(LINES - 1, foot->str, STYLE_HEADING, false);
}

static void draw_line(int y, const TopPage *page, int index, bool is_chosen)
{
    const Line *line = &g_array_index(page->lines, Line, index);
    terminal_draw(y, line->text, line->style, is_chosen);
}

void top_screen_draw(TopScreen *screen)
{
    const TopPage *page = &screen->page;
    int fixed = (int)page->fixed, length = (int)page->lines->len - fixed;
    int body = top_screen_body_lines(screen), pane = pane_lines(screen);
    int chosen = screen->shows_help || screen->mode == SHOWS_TENANT ? -1
                 : screen->mode == SHOWS_INCIDENTS                  ? screen->incident
                                                                    : screen->chosen;
    if (chosen >= 0)
        screen->scroll = CLAMP(screen->scroll, chosen - body + 1, chosen);
    screen->scroll = CLAMP(screen->scroll, 0, MAX(length - body, 0));

    erase();
    draw_title(screen);
    for (int y = 0; y < fixed; y++)
        draw_line(1 + y, page, y, false);
    for (int y = 0; y < MIN(length, body); y++)
        draw_line(1 + fixed + y, page, fixed + screen->scroll + y, screen->scroll + y == chosen);
    for (int y = 0; y < pane; y++)
        draw_line(LINES - 1 - pane + y, &screen->pane, y, false);
    draw_foot(screen);
    refresh();
}

// What the supplier of the data does

static void redraw(TopScreen *screen)
{
    top_screen_compose(screen);
    top_screen_draw(screen);
}

void top_screen_show(TopScreen *screen, Analysis *analysis, Table *overview, const char *place)
{
    table_free(screen->overview);
    screen->overview = overview;
    screen->analysis = analysis;
    screen->window = recording_window(analysis_recording(analysis));
    g_autofree char *title = overview_title(analysis);
    g_free(screen->title);
    screen->title = place ? g_strdup_printf("%s  %s", place, title) : g_strdup(title);
    char *stall = overview_stall(analysis);
    if (stall || screen->is_replay) {
        g_free(screen->stall);
        screen->stall = stall;
    }
    screen->is_at_incident =
        screen->is_at_incident &&
        span_overlaps(screen->window, incident_span(screen->incidents, screen->incident));
    redraw(screen);
}

void top_screen_sort(TopScreen *screen, const char *column)
{
    screen->sorted_by = g_intern_string(column);
}

// A live list loses rows at its start, and the choice must stay with its incident.
void top_screen_take_incidents(TopScreen *screen, Table *incidents)
{
    g_autoptr(Table) before = screen->incidents;
    screen->incident = top_find_incident(incidents, before, screen->incident);
    screen->incidents = incidents;
    table_free(screen->worst);
    screen->worst = incident_list_worst(incidents, MAX(FIRST_INCIDENTS, LINES / 8));
    if (screen->is_paused)
        redraw(screen);
}

const Table *top_screen_incidents(const TopScreen *screen)
{
    return screen->incidents;
}

void top_screen_tell(TopScreen *screen, const char *message)
{
    g_free(screen->message);
    screen->message = g_strdup(message);
    redraw(screen);
}

void top_screen_resize(TopScreen *screen)
{
    terminal_resize();
    redraw(screen);
}

bool top_screen_is_paused(const TopScreen *screen)
{
    return screen->is_paused;
}

TopScreen *top_screen_new(bool is_replay, size_t limit, GError **error)
{
    if (!terminal_open(error))
        return NULL;
    TopScreen *screen = g_new(TopScreen, 1);
    *screen = (TopScreen){
        .tab = top_tenant_find_tab(TOP_SUMMARY_KEY),
        .limit = limit,
        .filter = g_string_new(NULL),
        .incident = -1,
        .is_replay = is_replay,
        .is_paused = is_replay,
        .time = g_string_new(NULL),
    };
    redraw(screen);
    return screen;
}

void top_screen_free(TopScreen *screen)
{
    if (!screen)
        return;
    terminal_close();
    table_free(screen->overview);
    table_free(screen->listed);
    table_free(screen->incidents);
    table_free(screen->worst);
    top_page_clear(&screen->page);
    top_page_clear(&screen->pane);
    g_string_free(screen->filter, true);
    g_string_free(screen->time, true);
    g_free(screen->chosen_key);
    g_free(screen->title);
    g_free(screen->stall);
    g_free(screen->message);
    g_free(screen);
}
