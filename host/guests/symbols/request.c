#include "host/guests/symbols/request.h"

static void request_clear(void *data)
{
    SymbolRequest *request = data;
    g_free(request->path);
    g_free(request->container_id);
    g_free(request->boot_id);
}

GArray *symbol_requests_new(void)
{
    GArray *requests = g_array_new(false, false, sizeof(SymbolRequest));
    g_array_set_clear_func(requests, request_clear);
    return requests;
}

void symbol_requests_add(GArray *requests, const SymbolRequest *request)
{
    SymbolRequest copy = *request;
    copy.path = g_strdup(request->path);
    copy.container_id = g_strdup(request->container_id);
    copy.boot_id = g_strdup(request->boot_id);
    g_array_append_val(requests, copy);
}

char *symbol_result_module_key(const SymbolRequest *request, const SymbolResult *result)
{
    return g_strdup_printf("%" G_GINT64_FORMAT " %s %s", request->module, result->build_id ?: "",
                           result->path ?: result->module);
}

char *guest_file_key(const char *name, GuestStamp stamp, const char *container_id)
{
    return g_strdup_printf("%" G_GINT64_FORMAT " %" G_GINT64_FORMAT " %s/%s", stamp.size,
                           stamp.mtime_s, container_id ?: "", name);
}
