// The JSON that the HTML page's script draws. It is safe inside <script>.
#pragma once

#include "host/analysis/analysis.h"

#include <stdio.h>

bool page_data_write(FILE *out, Analysis *analysis, GError **error);
