#include "guest/reading.h"

#include <ctype.h>
#include <string.h>

// /proc/stat counts in hundredths of a second, whatever the kernel's own tick.
enum {
    MS_PER_TICK = 10
};

// Guest time follows these, but is counted in user and nice time already.
enum {
    USER,
    NICE,
    SYSTEM,
    IDLE,
    IOWAIT,
    IRQ,
    SOFTIRQ,
    STEAL,
    TICK_FIELDS,
};

bool reading_scan_text(const char **cursor, const char *expected)
{
    size_t length = strlen(expected);
    if (strncmp(*cursor, expected, length) != 0)
        return false;
    *cursor += length;
    return true;
}

bool reading_scan_figure(const char **cursor, int64_t *figure)
{
    const char *start = *cursor;
    for (*figure = 0; isdigit((unsigned char)**cursor); ++*cursor) {
        *figure = *figure * 10 + (**cursor - '0');
        if (*figure > READING_MAX_FIGURE)
            return false;
    }
    return *cursor > start;
}

bool reading_scan_boot_id(const char **cursor, char boot_id[READING_BOOT_ID_LENGTH + 1])
{
    if (strspn(*cursor, "0123456789abcdef-") != READING_BOOT_ID_LENGTH)
        return false;
    memcpy(boot_id, *cursor, READING_BOOT_ID_LENGTH);
    boot_id[READING_BOOT_ID_LENGTH] = '\0';
    *cursor += READING_BOOT_ID_LENGTH;
    return true;
}

// "12.34" gives 12340.
static bool scan_thousandths(const char **cursor, int64_t *figure)
{
    int64_t whole, hundredths;
    if (!reading_scan_figure(cursor, &whole) || !reading_scan_text(cursor, "."))
        return false;
    const char *fraction = *cursor;
    if (!reading_scan_figure(cursor, &hundredths) || *cursor != fraction + 2)
        return false;
    *figure = whole * 1000 + hundredths * 10;
    return *figure <= READING_MAX_FIGURE;
}

static bool parse_cpu(const char *text, CpuReading *cpu)
{
    int64_t ticks[TICK_FIELDS];
    if (!reading_scan_figure(&text, &cpu->number))
        return false;
    for (int i = 0; i < TICK_FIELDS; i++)
        if (!reading_scan_text(&text, " ") || !reading_scan_figure(&text, &ticks[i]))
            return false;
    cpu->busy_ms =
        (ticks[USER] + ticks[NICE] + ticks[SYSTEM] + ticks[IRQ] + ticks[SOFTIRQ]) * MS_PER_TICK;
    cpu->idle_ms = (ticks[IDLE] + ticks[IOWAIT]) * MS_PER_TICK;
    cpu->steal_ms = ticks[STEAL] * MS_PER_TICK;
    return cpu->busy_ms <= READING_MAX_FIGURE && cpu->idle_ms <= READING_MAX_FIGURE &&
           cpu->steal_ms <= READING_MAX_FIGURE;
}

// The first line sums all CPUs, and a line for each follows it.
static bool parse_stat(const char *text, Reading *reading)
{
    reading->cpu_count = 0;
    while ((text = strchr(text, '\n')) && reading_scan_text(&text, "\ncpu")) {
        if (reading->cpu_count == READING_MAX_CPUS)
            return false;
        if (!parse_cpu(text, &reading->cpus[reading->cpu_count++]))
            return false;
    }
    return reading->cpu_count > 0;
}

static bool parse_uptime(const char *text, Reading *reading)
{
    return scan_thousandths(&text, &reading->uptime_ms);
}

// "0.52 0.40 0.31 3/211 4077"
static bool parse_load(const char *text, Reading *reading)
{
    int64_t longer;
    if (!scan_thousandths(&text, &reading->load1_milli))
        return false;
    for (int i = 0; i < 2; i++)
        if (!reading_scan_text(&text, " ") || !scan_thousandths(&text, &longer))
            return false;
    if (!reading_scan_text(&text, " ") || !reading_scan_figure(&text, &reading->runnable))
        return false;
    reading->runnable -= reading->runnable > 0;
    return true;
}

// "some avg10=0.00 avg60=0.00 avg300=0.00 total=1234"
static int64_t parse_pressure(const char *text)
{
    int64_t total_us;
    text = text ? strstr(text, "total=") : NULL;
    if (text && reading_scan_text(&text, "total=") && reading_scan_figure(&text, &total_us))
        return total_us;
    return READING_ABSENT;
}

const char *reading_take(Reading *reading, ReadingSource *source, void *data)
{
    static const char boot_path[] = "proc/sys/kernel/random/boot_id";
    static const char *const pressures[] = { "proc/pressure/cpu", "proc/pressure/memory",
                                             "proc/pressure/io" };
    // The steal comes last, so that it is the freshest when the host stamps the time.
    static const struct {
        const char *path;
        bool (*parse)(const char *text, Reading *reading);
    } files[] = {
        { "proc/loadavg", parse_load },
        { "proc/uptime", parse_uptime },
        { "proc/stat", parse_stat },
    };

    if (!reading->boot_id[0]) {
        const char *text = source(boot_path, data);
        if (!text || !reading_scan_boot_id(&text, reading->boot_id))
            return boot_path;
    }
    for (int i = 0; i < PRESSURE_COUNT; i++)
        if (reading->pressure_us[i] != READING_ABSENT)
            reading->pressure_us[i] = parse_pressure(source(pressures[i], data));
    for (size_t i = 0; i < sizeof files / sizeof *files; i++) {
        const char *text = source(files[i].path, data);
        if (!text || !files[i].parse(text, reading))
            return files[i].path;
    }
    return NULL;
}
