// What virtprof-guest tells the host: one line a reading. Nothing travels the other way.
//
//     virtprof 1 boot=ID uptime=1234.56 load=0.52 runnable=2 pressure=1000,0,20 cpu0=... end
//
// Counters are sent as the guest's kernel has them, so a lost line loses nothing. A reader skips
// fields that it does not know, and lines of another version.
#pragma once

#define WIRE_SERIAL_NAME "org.virtprof.0"

enum {
    WIRE_VERSION = 1,
    WIRE_VSOCK_PORT = 7868,
};
