#include "host/analysis/units.h"

#include <glib.h>
#include <math.h>

static Quantity spell(double value, int decimals, const char *unit)
{
    Quantity quantity;
    g_snprintf(quantity.text, sizeof quantity.text, "%.*f%s", decimals, value, unit);
    return quantity;
}

// Three significant digits, in the largest of UNITS that leaves a whole part.
static Quantity scale(double value, double step, const char *const *units)
{
    const char *const *unit = units;
    for (; unit[1] && fabs(value) >= 999.5; unit++)
        value /= step;
    if (unit == units || fabs(value) >= 99.95)
        return spell(value, 0, *unit);
    return spell(value, fabs(value) >= 9.995 ? 1 : 2, *unit);
}

Quantity units_duration(double ns)
{
    if (ns == 0)
        return spell(0, 0, "");
    return scale(ns, 1000, (const char *[]){ " ns", " us", " ms", " s", NULL });
}

Quantity units_period(double ns)
{
    double minutes = ns / 60e9, hours = minutes / 60, days = hours / 24;
    if (minutes < 2)
        return units_duration(ns);
    if (hours < 2)
        return spell(minutes, 0, " min");
    return days < 2 ? spell(hours, hours < 9.95, " h") : spell(days, days < 9.95, " days");
}

Quantity units_bytes(double bytes)
{
    return scale(bytes, 1024, (const char *[]){ " B", " KiB", " MiB", " GiB", " TiB", NULL });
}

Quantity units_count(double count)
{
    if (fabs(count) < 1e5)
        return spell(count, fabs(count) < 9.95 && count != rint(count) ? 1 : 0, "");
    return scale(count, 1000, (const char *[]){ "", "k", "M", "G", "T", NULL });
}

Quantity units_brief(double value, double step)
{
    const char *const *unit = (const char *const[]){ "", "K", "M", "G", "T", NULL };
    for (; unit[1] && value >= 999.5; unit++)
        value /= step;
    return spell(value, value < 9.95 && (**unit || value != rint(value)), *unit);
}

Quantity units_percent(double fraction)
{
    return spell(100 * fraction, fabs(fraction) < 9.9995 ? 1 : 0, "%");
}
