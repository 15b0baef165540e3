// Tenants choose their own names, and those of their processes and functions. These keep them text.
#pragma once

#include <glib.h>

// Appends TEXT as valid UTF-8 that cannot steer a terminal or start a line. Control characters,
// invisible ones and stray bytes are spelled out: \n, \x1b, \u202e, \xff.
void escape_append(GString *out, const char *text);
char *escape_text(const char *text);

// Appends a quoted JSON string, which is also safe on a terminal and inside <script>. JSON cannot
// hold a stray byte, so that is spelled out as above.
void escape_append_json(GString *out, const char *text);

// Appends a CSV field: escaped text, quoted if need be, with ' before what a spreadsheet would run.
void escape_append_csv(GString *out, const char *text);
