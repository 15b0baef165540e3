#include "host/output/export/export.h"
#include "host/output/export/page_data.h"

extern const char page_html[], page_css[];
extern const char page_elements_js[], page_address_js[], page_table_js[], page_sums_js[],
    page_timeline_js[], page_charts_js[], page_profile_js[], page_flame_js[], page_code_js[],
    page_js[];

// The page's policy lets only the script with this hash run, whatever its data holds.
static char *hash_script(const char *script)
{
    g_autoptr(GChecksum) checksum = g_checksum_new(G_CHECKSUM_SHA256);
    g_checksum_update(checksum, (const guchar *)script, -1);
    guint8 digest[32];
    gsize size = sizeof(digest);
    g_checksum_get_digest(checksum, digest, &size);
    return g_base64_encode(digest, size);
}

bool export_html(FILE *out, Analysis *analysis, GError **error)
{
    g_autofree char *script = g_strconcat(
        page_elements_js, page_address_js, page_table_js, page_sums_js, page_timeline_js,
        page_charts_js, page_profile_js, page_flame_js, page_code_js, page_js, NULL);
    g_autofree char *hash = hash_script(script);
    g_autoptr(GString) page = g_string_new(page_html);
    g_string_replace(page, "@HASH@", hash, 1);
    g_string_replace(page, "@STYLE@", page_css, 1);
    g_string_replace(page, "@SCRIPT@", script, 1);

    g_auto(GStrv) halves = g_strsplit(page->str, "@DATA@", 2);
    fputs(halves[0], out);
    if (!page_data_write(out, analysis, error))
        return false;
    fputs(halves[1], out);
    return true;
}
