// Shows readings to a person, a line each, as vmstat does.
#pragma once

#include "guest/reading.h"

void display_heading(void);

// Shows the change since the last reading. The first reading only sets the base.
void display_reading(const Reading *reading);
