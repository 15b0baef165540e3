#include "host/collect/settings.h"

#include <glib.h>

bool collect_settings_allow(const CollectSettings *settings, const char *name)
{
    return !settings->without || !g_strv_contains((const char *const *)settings->without, name);
}
