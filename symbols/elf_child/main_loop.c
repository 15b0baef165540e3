#include "symbols/elf_child/main_loop.h"

#include "symbols/elf_child/confine.h"
#include "symbols/elf_child/handlers.h"
#include "symbols/elf_child/image.h"
#include "symbols/protocol.h"

#include <poll.h>
#include <stdlib.h>

enum {
    IDLE_MS = 5000
};

static bool send_error(const GError *error)
{
    g_autoptr(GBytes) text = g_bytes_new(error->message, strlen(error->message));
    return message_send(ELF_CHILD_SOCKET, &(Message){ (uint32_t)error->code + 1, text });
}

static bool reply_to(const Message *request)
{
    confine_cpu_time(ELF_CHILD_CPU_SECONDS);
    g_autoptr(GError) error = NULL;
    g_autoptr(GVariant) reply = handle_request(request, &error);
    if (!reply)
        return send_error(error);
    g_autoptr(GBytes) body = g_variant_get_data_as_bytes(reply);
    return message_send(ELF_CHILD_SOCKET, &(Message){ REPLY_OK, body });
}

// An open file keeps its file system busy, so the cache empties while no requests come.
static void await_request(void)
{
    struct pollfd socket = { ELF_CHILD_SOCKET, POLLIN };
    while (image_trim_cache() && poll(&socket, 1, IDLE_MS) == 0)
        continue;
}

int elf_child_main(G_GNUC_UNUSED char **argv)
{
    g_autoptr(GError) refusal = NULL;
    confine_process(&refusal);
    for (;; await_request()) {
        g_auto(Message) request = { 0 };
        if (!message_receive(ELF_CHILD_SOCKET, &request, true))
            return EXIT_SUCCESS;
        if (!(refusal ? send_error(refusal) : reply_to(&request)))
            return EXIT_FAILURE;
    }
}
