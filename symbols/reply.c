#include "symbols/reply.h"

enum {
    MAX_ERROR_BYTES = 200
};

static const char *const reply_types[REQUEST_KINDS] = {
    [REQUEST_DESCRIBE] = DESCRIBE_REPLY,       [REQUEST_NAME] = NAME_REPLY,
    [REQUEST_KERNEL] = KERNEL_REPLY,           [REQUEST_UNWIND] = UNWIND_REPLY,
    [REQUEST_INTERPRETER] = INTERPRETER_REPLY,
};

GVariant *reply_open(RequestKind kind, const Message *reply, GError **error)
{
    if (reply->kind == REPLY_OK)
        return g_variant_ref_sink(
            g_variant_new_from_bytes(G_VARIANT_TYPE(reply_types[kind]), reply->body, false));
    size_t size;
    const char *text = g_bytes_get_data(reply->body, &size);
    g_set_error(error, SYMBOLS_ERROR, (int)(reply->kind - 1), "%.*s",
                (int)MIN(size, MAX_ERROR_BYTES), text ?: "");
    return NULL;
}

static char *take_text(GVariant *bytes)
{
    g_autoptr(GVariant) owned = bytes;
    const char *text = g_variant_get_bytestring(owned);
    return *text ? g_strndup(text, PATH_MAX) : NULL;
}

void reply_read_facts(GVariant *reply, ElfFacts *facts)
{
    GVariant *build_id, *link, *shared_path, *shared_build_id;
    gboolean has_symtab, has_dwarf;
    g_variant_get(reply, "(@ayubb@ayu@ay@ay)", &build_id, &facts->crc, &has_symtab, &has_dwarf,
                  &link, &facts->link_crc, &shared_path, &shared_build_id);
    facts->build_id = take_text(build_id);
    facts->has_symtab = has_symtab;
    facts->has_dwarf = has_dwarf;
    facts->link = take_text(link);
    facts->shared_path = take_text(shared_path);
    facts->shared_build_id = take_text(shared_build_id);
}

void elf_facts_clear(ElfFacts *facts)
{
    g_free(facts->build_id);
    g_free(facts->link);
    g_free(facts->shared_path);
    g_free(facts->shared_build_id);
    *facts = (ElfFacts){ 0 };
}

char **reply_take_functions(ReplyBytes *rest, uint32_t *distance)
{
    NameHeader header = { 0 };
    if (rest->size >= sizeof header) {
        memcpy(&header, rest->data, sizeof header);
        *rest = (ReplyBytes){ rest->data + sizeof header, rest->size - sizeof header };
    }
    *distance = header.distance;
    size_t count = MIN(header.count, 1 + MAX_INLINE_DEPTH);
    char **functions = g_new0(char *, count + 1);
    for (size_t i = 0; i < count && rest->size; i++) {
        size_t length = strnlen(rest->data, MIN(rest->size - 1, MAX_FUNCTION_NAME_BYTES));
        functions[i] = g_strndup(rest->data, length);
        *rest = (ReplyBytes){ rest->data + length + 1, rest->size - length - 1 };
    }
    return functions;
}

UnwindRule reply_read_rule(GVariant *reply, size_t index)
{
    UnwindRule rule = { 0 };
    if (index < g_variant_get_size(reply) / sizeof rule)
        memcpy(&rule, (const char *)g_variant_get_data(reply) + index * sizeof rule, sizeof rule);
    return rule;
}

InterpreterFile *reply_read_interpreter(GVariant *reply)
{
    if (g_variant_get_size(reply) != sizeof(InterpreterFile))
        return NULL;
    InterpreterFile *file = g_memdup2(g_variant_get_data(reply), sizeof *file);
    file->name[sizeof file->name - 1] = '\0';
    return file;
}
