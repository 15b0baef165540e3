// The input is what a child that was taken over sends, as the reply to each kind of request.
#include "symbols/reply.h"

#include <sys/socket.h>
#include <unistd.h>

enum {
    ASKED = 4 // offsets
};

static void check_facts(GVariant *body)
{
    g_auto(ElfFacts) facts = { 0 };
    reply_read_facts(body, &facts);
    g_assert_true(!facts.link || (*facts.link && strlen(facts.link) <= PATH_MAX));
}

static void check_names(GVariant *body)
{
    ReplyBytes rest = reply_bytes(body);
    for (size_t i = 0; i < ASKED; i++) {
        uint32_t distance;
        g_auto(GStrv) functions = reply_take_functions(&rest, &distance);
        g_assert_cmpuint(g_strv_length(functions), <=, 1 + MAX_INLINE_DEPTH);
        for (char **function = functions; *function; function++)
            g_assert_cmpuint(strlen(*function), <=, MAX_FUNCTION_NAME_BYTES);
    }
}

static void check_kernel(GVariant *body)
{
    kallsyms_free(kallsyms_parse(g_variant_get_data(body), g_variant_get_size(body), "", NULL));
}

// What a walk makes of forged rules is unwind_fuzz's business.
static void check_rules(GVariant *body)
{
    for (size_t i = 0; i < ASKED; i++)
        reply_read_rule(body, i);
}

static void check_interpreter(GVariant *body)
{
    g_autofree InterpreterFile *file = reply_read_interpreter(body);
    g_assert_true(!file || memchr(file->name, '\0', sizeof file->name));
}

static void check_reply(const Message *reply)
{
    static void (*const checks[REQUEST_KINDS])(GVariant *) = {
        [REQUEST_DESCRIBE] = check_facts,          [REQUEST_NAME] = check_names,
        [REQUEST_KERNEL] = check_kernel,           [REQUEST_UNWIND] = check_rules,
        [REQUEST_INTERPRETER] = check_interpreter,
    };
    for (RequestKind kind = 0; kind < REQUEST_KINDS; kind++) {
        g_autoptr(GError) error = NULL;
        g_autoptr(GVariant) body = reply_open(kind, reply, &error);
        g_assert_true(!body != !error);
        if (body)
            checks[kind](body);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    int ends[2];
    g_assert_no_errno(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
    g_assert_no_errno(send(ends[1], data, size, MSG_DONTWAIT));
    close(ends[1]);
    g_auto(Message) reply = { 0 };
    if (message_receive(ends[0], &reply, false))
        check_reply(&reply);
    close(ends[0]);

    // Few changes keep the header's size true, so the input is tried as a bare body too.
    g_autoptr(GBytes) body = g_bytes_new(data, size);
    check_reply(&(Message){ REPLY_OK, body });
    return 0;
}
