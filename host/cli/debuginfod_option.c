#include "host/cli/debuginfod_option.h"

#include "base/hint.h"
#include "host/cli/options.h"
#include "symbols/debuginfod.h"

static bool add_server(const char *option, const char *url, bool is_live, GError **error)
{
    if (!g_regex_match_simple("^(https?|file)://\\S+$", url, G_REGEX_RAW, 0)) {
        g_set_error(error, G_OPTION_ERROR, G_OPTION_ERROR_BAD_VALUE,
                    "%s %s: not a server's URL" HINT
                    "give one that begins with https://, http:// or file://, and repeat the option "
                    "for more",
                    option, url);
        return false;
    }
    debuginfod_add_server(url, is_live);
    return true;
}

static gboolean take_live(const char *option, const char *url, G_GNUC_UNUSED void *data,
                          GError **error)
{
    return add_server(option, url, true, error);
}

static gboolean take_offline(const char *option, const char *url, G_GNUC_UNUSED void *data,
                             GError **error)
{
    return add_server(option, url, false, error);
}

GOptionEntry debuginfod_option(bool is_live)
{
    return (GOptionEntry){ "debuginfod",
                           0,
                           OPTION_REPEATS,
                           G_OPTION_ARG_CALLBACK,
                           is_live ? take_live : take_offline,
                           "Fetch the debug files that are missing from this server",
                           "URL" };
}
