// What to do about a storm of exits. The advice has no full stop, and holds for Linux and Windows.
#pragma once

typedef struct {
    const char *patterns[8]; // for names in lower case
    const char *title;       // of a device, as in "its serial port"
    const char *advice;
} ExitRemedy;

// By the name that the `devices` view gives, which may be the guest's own. NULL if there is none.
const ExitRemedy *exit_remedy_for_device(const char *device);

// By the exit's reason, as Intel or AMD has it.
const ExitRemedy *exit_remedy_for_reason(const char *reason);
