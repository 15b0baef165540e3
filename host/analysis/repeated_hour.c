#include "host/analysis/repeated_hour.h"

#define MAX_SHIFT_S (2 * 3600L)

static long zone_offset_s(time_t time)
{
    struct tm local;
    return localtime_r(&time, &local) ? local.tm_gmtoff : 0;
}

long repeated_hour_distance_s(time_t time)
{
    long before_s = zone_offset_s(time - MAX_SHIFT_S), after_s = zone_offset_s(time + MAX_SHIFT_S);
    long shift_s = before_s - after_s;
    if (shift_s <= 0)
        return 0;
    if (zone_offset_s(time) == before_s)
        return zone_offset_s(time + shift_s) == after_s ? shift_s : 0;
    return zone_offset_s(time - shift_s) == before_s ? -shift_s : 0;
}
