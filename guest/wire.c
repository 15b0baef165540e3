#include "guest/wire.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define MAGIC "virtprof "

static const struct {
    const char *key;
    size_t offset;
    bool is_optional;
} figures[] = {
    { " uptime_ms=", offsetof(Reading, uptime_ms) },
    { " load1_milli=", offsetof(Reading, load1_milli) },
    { " runnable=", offsetof(Reading, runnable) },
    { " cpu_pressure_us=", offsetof(Reading, pressure_us[PRESSURE_CPU]), true },
    { " memory_pressure_us=", offsetof(Reading, pressure_us[PRESSURE_MEMORY]), true },
    { " io_pressure_us=", offsetof(Reading, pressure_us[PRESSURE_IO]), true },
};

enum {
    FIGURE_COUNT = sizeof figures / sizeof *figures
};

_Static_assert(sizeof " cpu=" + 4 * sizeof "1000000000000000" <
                   WIRE_MAX_LINE / READING_MAX_CPUS - 1,
               "every reading fits in a line");

static int64_t *figure_of(const Reading *reading, size_t index)
{
    return (int64_t *)((char *)reading + figures[index].offset);
}

size_t wire_format(const Reading *reading, char line[WIRE_MAX_LINE])
{
    char *end = line + sprintf(line, MAGIC "%d boot=%s", WIRE_VERSION, reading->boot_id);
    for (size_t i = 0; i < FIGURE_COUNT; i++)
        if (*figure_of(reading, i) != READING_ABSENT)
            end += sprintf(end, "%s%" PRId64, figures[i].key, *figure_of(reading, i));
    for (unsigned i = 0; i < reading->cpu_count; i++) {
        const CpuReading *cpu = &reading->cpus[i];
        end += sprintf(end, " cpu=%" PRId64 ",%" PRId64 ",%" PRId64 ",%" PRId64, cpu->number,
                       cpu->busy_ms, cpu->idle_ms, cpu->steal_ms);
    }
    return end + sprintf(end, " end\n") - line;
}

static bool scan_cpu(const char **cursor, Reading *reading)
{
    if (reading->cpu_count == READING_MAX_CPUS)
        return false;
    CpuReading *cpu = &reading->cpus[reading->cpu_count++];
    return reading_scan_figure(cursor, &cpu->number) && reading_scan_text(cursor, ",") &&
           reading_scan_figure(cursor, &cpu->busy_ms) && reading_scan_text(cursor, ",") &&
           reading_scan_figure(cursor, &cpu->idle_ms) && reading_scan_text(cursor, ",") &&
           reading_scan_figure(cursor, &cpu->steal_ms);
}

static bool scan_field(const char **cursor, Reading *reading)
{
    if (reading_scan_text(cursor, " cpu="))
        return scan_cpu(cursor, reading);
    if (reading_scan_text(cursor, " boot="))
        return reading_scan_boot_id(cursor, reading->boot_id);
    for (size_t i = 0; i < FIGURE_COUNT; i++)
        if (reading_scan_text(cursor, figures[i].key))
            return reading_scan_figure(cursor, figure_of(reading, i));
    if (!reading_scan_text(cursor, " "))
        return false;
    *cursor += strcspn(*cursor, " ");
    return true;
}

static const char *last_start(const char *line)
{
    const char *last = NULL;
    while ((line = strchr(line, MAGIC[0])))
        if (reading_scan_text(&line, MAGIC))
            last = line;
        else
            line++;
    return last;
}

bool wire_parse(const char *line, Reading *reading)
{
    int64_t version;
    line = last_start(line);
    if (!line || !reading_scan_figure(&line, &version) || version != WIRE_VERSION)
        return false;

    reading->boot_id[0] = '\0';
    reading->cpu_count = 0;
    for (size_t i = 0; i < FIGURE_COUNT; i++)
        *figure_of(reading, i) = READING_ABSENT;
    // A terminal on the way adds a carriage return.
    while (strcmp(line, " end") != 0 && strcmp(line, " end\r") != 0)
        if (!scan_field(&line, reading))
            return false;

    for (size_t i = 0; i < FIGURE_COUNT; i++)
        if (*figure_of(reading, i) == READING_ABSENT && !figures[i].is_optional)
            return false;
    return reading->boot_id[0] && reading->cpu_count > 0;
}
