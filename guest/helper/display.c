#include "guest/helper/display.h"

#include "guest/change.h"

#include <inttypes.h>
#include <stdio.h>

void display_heading(void)
{
    puts("                -------- cpu % --------  ------ pressure % -----\n"
         "  load runnable    busy    idle   steal      cpu  memory      io");
}

static void show_share(int64_t part, int64_t whole)
{
    if (part == READING_ABSENT || whole <= 0)
        printf(" %7s", "-");
    else
        printf(" %7.1f", 100.0 * (double)part / (double)whole);
}

void display_reading(const Reading *reading)
{
    static Reading last;
    bool is_first = !last.boot_id[0];
    Change change;
    if (change_since(&last, reading, &change) != CHANGE_VALID)
        change = (Change){ 0 };
    if (is_first)
        return;

    int64_t total_ms = change.busy_ms + change.idle_ms + change.steal_ms;
    printf("%6.2f %8" PRId64, (double)reading->load1_milli / 1000, reading->runnable);
    show_share(change.busy_ms, total_ms);
    show_share(change.idle_ms, total_ms);
    show_share(change.steal_ms, total_ms);
    putchar(' ');
    for (int i = 0; i < PRESSURE_COUNT; i++)
        show_share(change.pressure_us[i], change.elapsed_ms * 1000);
    putchar('\n');
}
