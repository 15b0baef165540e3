// The child writes strings that each end with a NUL: for every domain its XML and its addresses,
// then an empty one, then the error, which is empty on success.
#include "mapping/libvirt_query.h"

#include "mapping/error.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <glib-unix.h>
#include <libvirt/libvirt.h>
#include <libvirt/virterror.h>
#include <poll.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>

enum {
    CHILD_LIFETIME_S = 60,
    ANSWER_FD = 3
};

struct LibvirtQuery {
    pid_t child;
    int fd;
    unsigned watch;
    GString *answer;
    LibvirtFunc *func;
    void *data;
};

static void send_text(const char *text)
{
    dprintf(ANSWER_FD, "%s%c", text, '\0');
}

G_GNUC_NORETURN static void end_child(const char *error)
{
    send_text("");
    send_text(error);
    _exit(0);
}

static void *find_symbol(void *library, const char *name)
{
    void *symbol = dlsym(library, name);
    if (!symbol)
        end_child(dlerror());
    return symbol;
}

// CALL(library, virFoo)(...) calls a function with the type that libvirt's header gives it.
#define CALL(library, name) ((typeof(&(name)))find_symbol(library, #name))

static void append_addresses(GString *text, virDomainInterfacePtr *interfaces, int count, int type)
{
    for (int i = 0; i < count; i++) {
        for (unsigned j = 0; j < interfaces[i]->naddrs; j++) {
            if (interfaces[i]->addrs[j].type == type)
                g_string_append_printf(text, text->len ? " %s" : "%s",
                                       interfaces[i]->addrs[j].addr);
        }
    }
}

// The guest's agent is never asked: that takes a connection that can write.
static void send_addresses(void *library, virDomainPtr domain)
{
    static const unsigned sources[] = { VIR_DOMAIN_INTERFACE_ADDRESSES_SRC_LEASE,
                                        VIR_DOMAIN_INTERFACE_ADDRESSES_SRC_ARP };
    g_autoptr(GString) text = g_string_new(NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(sources) && text->len == 0; i++) {
        virDomainInterfacePtr *interfaces = NULL;
        int count = CALL(library, virDomainInterfaceAddresses)(domain, &interfaces, sources[i], 0);
        append_addresses(text, interfaces, count, VIR_IP_ADDR_TYPE_IPV4);
        append_addresses(text, interfaces, count, VIR_IP_ADDR_TYPE_IPV6);
    }
    send_text(text->str);
}

// It frees nothing, since the process ends here.
G_GNUC_NORETURN static void ask_libvirt(const char *uri)
{
    void *library = dlopen("libvirt.so.0", RTLD_LAZY);
    if (!library)
        end_child(dlerror());
    virConnectPtr connection = CALL(library, virConnectOpenReadOnly)(uri);
    virDomainPtr *domains = NULL;
    int count = connection ? CALL(library, virConnectListAllDomains)(
                                 connection, &domains, VIR_CONNECT_LIST_DOMAINS_ACTIVE)
                           : -1;
    if (count < 0)
        end_child(CALL(library, virGetLastErrorMessage)());
    for (int i = 0; i < count; i++) {
        const char *xml = CALL(library, virDomainGetXMLDesc)(domains[i], 0);
        if (!xml)
            continue;
        send_text(xml);
        send_addresses(library, domains[i]);
    }
    end_child("");
}

G_GNUC_NORETURN static void run_child(const char *uri, int answer_fd)
{
    for (int number = 1; number < SIGRTMIN; number++)
        (void)signal(number, SIG_DFL);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    alarm(CHILD_LIFETIME_S);

    dup2(answer_fd, ANSWER_FD);
    int null_fd = open("/dev/null", O_RDWR);
    for (int fd = 0; fd < ANSWER_FD; fd++)
        dup2(null_fd, fd);
    closefrom(ANSWER_FD + 1);
    ask_libvirt(uri);
}

static const char *take_text(const GString *answer, size_t *offset)
{
    const char *text = answer->str + *offset;
    if (*offset + strlen(text) >= answer->len)
        return NULL;
    *offset += strlen(text) + 1;
    return text;
}

static GPtrArray *parse_answer(const GString *answer, GError **error)
{
    g_autoptr(GPtrArray) domains = g_ptr_array_new_with_free_func((GDestroyNotify)domain_free);
    size_t offset = 0;
    for (const char *xml; (xml = take_text(answer, &offset));) {
        const char *detail = take_text(answer, &offset);
        if (!detail)
            break;
        if (!*xml && !*detail)
            return g_steal_pointer(&domains);
        if (!*xml) {
            g_set_error(error, MAPPING_ERROR, 0, "libvirt: %s", detail);
            return NULL;
        }
        Domain *domain = domain_parse(xml, NULL);
        if (!domain)
            continue;
        g_strfreev(domain->addresses);
        domain->addresses = g_strsplit(detail, " ", 0);
        g_ptr_array_add(domains, domain);
    }
    g_set_error(error, MAPPING_ERROR, 0, "libvirt did not finish its answer");
    return NULL;
}

// Returns whether the answer is complete, in which case the query may have been freed.
static bool receive(LibvirtQuery *query)
{
    char chunk[65536];
    ssize_t count = TEMP_FAILURE_RETRY(read(query->fd, chunk, sizeof chunk));
    if (count > 0) {
        g_string_append_len(query->answer, chunk, count);
        return false;
    }
    g_clear_handle_id(&query->watch, g_source_remove);
    g_autoptr(GError) error = NULL;
    g_autoptr(GPtrArray) domains = parse_answer(query->answer, &error);
    query->func(domains, error, query->data);
    return true;
}

static gboolean on_readable(int fd G_GNUC_UNUSED, GIOCondition condition G_GNUC_UNUSED, void *data)
{
    return receive(data) ? G_SOURCE_REMOVE : G_SOURCE_CONTINUE;
}

LibvirtQuery *libvirt_query_new(const char *uri, LibvirtFunc *func, void *data, GError **error)
{
    int ends[2];
    if (!g_unix_open_pipe(ends, FD_CLOEXEC, error))
        return NULL;
    pid_t child = fork();
    if (child == 0)
        run_child(uri, ends[1]);
    if (child < 0) {
        g_set_error(error, MAPPING_ERROR, 0, "cannot ask libvirt: fork: %s", g_strerror(errno));
        close(ends[0]);
        close(ends[1]);
        return NULL;
    }
    close(ends[1]);

    LibvirtQuery *query = g_new(LibvirtQuery, 1);
    *query = (LibvirtQuery){ child, ends[0], 0, g_string_new(NULL), func, data };
    query->watch = g_unix_fd_add(query->fd, G_IO_IN | G_IO_HUP, on_readable, query);
    return query;
}

void libvirt_query_free(LibvirtQuery *query)
{
    g_clear_handle_id(&query->watch, g_source_remove);
    kill(query->child, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(query->child, NULL, 0));
    close(query->fd);
    g_string_free(query->answer, true);
    g_free(query);
}

bool libvirt_query_wait(LibvirtQuery *query, int timeout_ms)
{
    int64_t deadline_us = g_get_monotonic_time() + (int64_t)timeout_ms * 1000;
    for (;;) {
        int left_ms = (int)((deadline_us - g_get_monotonic_time()) / 1000);
        int ready = poll(&(struct pollfd){ .fd = query->fd, .events = POLLIN }, 1, MAX(left_ms, 0));
        if (ready == 0)
            return false;
        if (ready > 0 && receive(query))
            return true;
    }
}
