// Figures as people read them. Each result is a value, so `units_duration(ns).text` needs no
// freeing and lasts to the end of the expression.
#pragma once

typedef struct {
    char text[32];
} Quantity;

Quantity units_duration(double ns);              // "1.20 s", "340 us"
Quantity units_period(double ns);                // the same, or "45 min", "6.5 days"
Quantity units_bytes(double bytes);              // "1.50 MiB"
Quantity units_count(double count);              // "7.5", "12345", "123k", "1.23M"
Quantity units_brief(double value, double step); // "0", "512", "1.5K", "23M"
Quantity units_percent(double fraction);         // "74.2%"
