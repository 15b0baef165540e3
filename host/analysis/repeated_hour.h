// When clocks go back, the local times of day before that moment come a second time.
#pragma once

#include <time.h>

// The seconds from TIME to the other moment that has its local date and time, or 0 if none has.
long repeated_hour_distance_s(time_t time);
