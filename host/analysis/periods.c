#include "host/analysis/periods.h"

GArray *periods_list(Recording *recording, GError **error)
{
    return recording_list_periods(recording, ALL_TIME, error);
}
