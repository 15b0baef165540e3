// What virtprof-guest tells the host: one line a reading. Nothing travels the other way.
//
//     virtprof 1 boot=ID uptime_ms=90210 load1_milli=520 runnable=2 cpu=0,8100,79000,3050 end
//
// Counters are sent whole, so a lost line loses nothing. A reader skips fields that it does not
// know, and lines of another version. docs/guests.md lists the fields.
#pragma once

#include "guest/reading.h"

#include <stddef.h>

#define WIRE_SERIAL_NAME "org.virtprof.0"

enum {
    WIRE_VERSION = 1,
    WIRE_VSOCK_PORT = 7868,
    WIRE_MAX_LINE = 96 * 1024, // room for the largest figures on the most CPUs
};

// Writes the line, with its newline, and returns its length.
size_t wire_format(const Reading *reading, char line[WIRE_MAX_LINE]);

// Parses a line that has lost its newline. A serial port has no framing, so whatever comes before
// the last start of a reading is skipped.
bool wire_parse(const char *line, Reading *reading);
