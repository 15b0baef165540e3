// The guest's own account of its CPUs at one instant, parsed from the text of its /proc. The helper
// and the host, which may read the same files through a mounted root, share this code.
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
    READING_MAX_CPUS = 1024,
    READING_BOOT_ID_LENGTH = 36,
    READING_ABSENT = -1,
};

// No figure is larger, so that sums over CPUs cannot overflow. In microseconds it is 31 years.
#define READING_MAX_FIGURE INT64_C(1000000000000000)

typedef struct {
    int64_t number;
    int64_t busy_ms;
    int64_t idle_ms;
    int64_t steal_ms;
} CpuReading;

typedef enum {
    PRESSURE_CPU,
    PRESSURE_MEMORY,
    PRESSURE_IO,
    PRESSURE_COUNT,
} Pressure;

typedef struct {
    char boot_id[READING_BOOT_ID_LENGTH + 1];
    int64_t uptime_ms;
    int64_t load1_milli;
    int64_t runnable;                    // not counting the task that took the reading
    int64_t pressure_us[PRESSURE_COUNT]; // how long some task has stalled, or READING_ABSENT
    unsigned cpu_count;
    CpuReading cpus[READING_MAX_CPUS]; // those online, by rising number
} Reading;

// Gives the text of a file, such as "proc/stat", valid until the next call; or NULL.
typedef const char *ReadingSource(const char *path, void *data);

// Fills READING, or returns the path of the file that was missing or malformed. It keeps a boot id
// that is there, and does not ask again for a pressure that was absent.
const char *reading_take(Reading *reading, ReadingSource *source, void *data);

// These parse at *CURSOR and move it on. A figure is a plain decimal, up to READING_MAX_FIGURE.
bool reading_scan_figure(const char **cursor, int64_t *figure);
bool reading_scan_boot_id(const char **cursor, char boot_id[READING_BOOT_ID_LENGTH + 1]);
bool reading_scan_text(const char **cursor, const char *expected);
