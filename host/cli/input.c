#include "host/cli/input.h"

GOptionGroup *input_filter_options(Filter *filter)
{
    const GOptionEntry entries[] = {
        { "tenant", 0, 0, G_OPTION_ARG_FILENAME, &filter->tenant,
          "Only the tenants with this name, key or pattern", "GLOB" },
        { "victim", 0, 0, G_OPTION_ARG_FILENAME, &filter->victim,
          "Only this tenant's waits, and the code that ran during them", "TENANT" },
        { "exit", 0, 0, G_OPTION_ARG_FILENAME, &filter->reason,
          "Only these VM exits, and the host code that served them", "REASON" },
        { "from", 0, 0, G_OPTION_ARG_FILENAME, &filter->from,
          "Start here: seconds in (90), seconds before the end (-30), or 14:03:20", "TIME" },
        { "to", 0, 0, G_OPTION_ARG_FILENAME, &filter->to, "End here", "TIME" },
        { NULL },
    };
    *filter = (Filter){ 0 };
    GOptionGroup *group = g_option_group_new("filters", "Filters:", "Filters", NULL, NULL);
    g_option_group_add_entries(group, entries);
    return group;
}

Recording *input_open(const char *path, GError **error)
{
    return recording_open(path ?: "virtprof.data", error);
}

int input_fail(const Command *command, const GError *error)
{
    if (error->domain == G_OPTION_ERROR)
        return cli_usage(command, "%s", error->message);
    return cli_fail(error);
}
