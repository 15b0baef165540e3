#include "symbols/elf_child/handlers.h"

#include "symbols/elf_child/functions.h"
#include "symbols/elf_child/python.h"
#include "symbols/elf_child/symtab.h"
#include "symbols/elf_child/unwind_x86.h"
#include "symbols/error.h"
#include "symbols/hex.h"
#include "symbols/protocol.h"

#include <elfutils/libdwelf.h>
#include <zlib.h>

static uint32_t crc_of(const Image *image)
{
    size_t size = 0;
    const char *bytes = elf_rawfile(image->elf, &size);
    return (uint32_t)crc32_z(0, (const Bytef *)bytes, size);
}

// .gnu_debugaltlink holds a path, a NUL and a build id.
static const char *read_shared_link(const Image *image, char **build_id)
{
    const Elf_Data *data = elf_rawdata(image_section(image, ".gnu_debugaltlink"), NULL);
    if (!data || !data->d_buf || data->d_size > PATH_MAX)
        return NULL;
    const char *path = data->d_buf;
    size_t size = strnlen(path, data->d_size) + 1;
    if (size >= data->d_size)
        return NULL;
    *build_id = hex_from_bytes(path + size, data->d_size - size);
    return path;
}

static GVariant *handle_describe(GVariant *body, const Message *request, GError **error)
{
    const Image *image = image_open(request->fds[0], error);
    if (!image)
        return NULL;
    GElf_Word link_crc = 0;
    const char *link = dwelf_elf_gnu_debuglink(image->elf, &link_crc);
    g_autofree char *shared_id = NULL;
    const char *shared_path = read_shared_link(image, &shared_id);
    return g_variant_new("(^ayubb^ayu^ay^ay)", image->build_id ?: "",
                         g_variant_get_boolean(body) ? crc_of(image) : 0,
                         image_section(image, ".symtab") != NULL,
                         image->has_dwarf || image_section(image, ".debug_str"), link ?: "",
                         link_crc, shared_path ?: "", shared_id ?: "");
}

static GVariant *handle_name(GVariant *body, const Message *request, GError **error)
{
    gboolean reads_dwarf;
    g_autoptr(GVariant) list = NULL;
    g_variant_get(body, "(b@at)", &reads_dwarf, &list);
    NameSources sources = { image_open(request->fds[0], error), .reads_dwarf = reads_dwarf };
    if (!sources.program)
        return NULL;
    Image *debug = request->fd_count > 1 ? image_open(request->fds[1], NULL) : NULL;
    sources.debug = debug ?: sources.program;
    sources.shared = request->fd_count > 2 ? image_open(request->fds[2], NULL) : NULL;

    size_t count;
    const uint64_t *offsets = g_variant_get_fixed_array(list, &count, sizeof *offsets);
    g_autoptr(GBytes) bytes = functions_reply(&sources, offsets, count);
    image_trim_pages(sources.program);
    image_trim_pages(sources.debug);
    return g_variant_new_from_bytes(G_VARIANT_TYPE(NAME_REPLY), bytes, true);
}

static GVariant *handle_kernel(GVariant *body G_GNUC_UNUSED, const Message *request, GError **error)
{
    const Image *image = image_open(request->fds[0], error);
    if (!image)
        return NULL;
    GString *text = symtab_list(image->elf, MESSAGE_MAX_BYTES);
    if (!text) {
        g_set_error(error, SYMBOLS_ERROR, SYMBOLS_ERROR_FAILED,
                    "it has no symbol table, or one past the limit" HINT
                    "give the vmlinux from the kernel's debug package");
        return NULL;
    }
    g_autoptr(GBytes) bytes = g_string_free_to_bytes(text);
    return g_variant_new_from_bytes(G_VARIANT_TYPE(KERNEL_REPLY), bytes, true);
}

static GVariant *handle_unwind(GVariant *body, const Message *request, GError **error)
{
    Image *image = image_open(request->fds[0], error);
    if (!image)
        return NULL;
    size_t count;
    const uint64_t *offsets = g_variant_get_fixed_array(body, &count, sizeof *offsets);
    UnwindRule *rules = g_new(UnwindRule, count);
    unwind_read_rules(image, offsets, count, rules);
    g_autoptr(GBytes) bytes = g_bytes_new_take(rules, count * sizeof *rules);
    return g_variant_new_from_bytes(G_VARIANT_TYPE(UNWIND_REPLY), bytes, true);
}

static GVariant *handle_interpreter(GVariant *body G_GNUC_UNUSED, const Message *request,
                                    GError **error)
{
    const Image *image = image_open(request->fds[0], error);
    if (!image)
        return NULL;
    InterpreterFile file = { 0 };
    size_t size = python_describe(image, &file) ? sizeof file : 0;
    image_trim_pages(image);
    return g_variant_new_fixed_array(G_VARIANT_TYPE_BYTE, &file, size, 1);
}

static const struct {
    const char *type;
    GVariant *(*handle)(GVariant *body, const Message *request, GError **error);
} handlers[REQUEST_KINDS] = {
    [REQUEST_DESCRIBE] = { DESCRIBE_REQUEST, handle_describe },
    [REQUEST_NAME] = { NAME_REQUEST, handle_name },
    [REQUEST_KERNEL] = { KERNEL_REQUEST, handle_kernel },
    [REQUEST_UNWIND] = { UNWIND_REQUEST, handle_unwind },
    [REQUEST_INTERPRETER] = { INTERPRETER_REQUEST, handle_interpreter },
};

GVariant *handle_request(const Message *request, GError **error)
{
    g_assert(request->kind < REQUEST_KINDS);
    g_autoptr(GVariant) body = g_variant_ref_sink(g_variant_new_from_bytes(
        G_VARIANT_TYPE(handlers[request->kind].type), request->body, true));
    GVariant *reply = handlers[request->kind].handle(body, request, error);
    return reply ? g_variant_ref_sink(reply) : NULL;
}
