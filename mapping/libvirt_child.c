#include "mapping/libvirt_child.h"

#include <dlfcn.h>
#include <glib.h>
#include <libvirt/libvirt.h>
#include <libvirt/virterror.h>
#include <stdio.h>
#include <unistd.h>

enum {
    LIFETIME_S = 60
};

static void send_text(const char *text)
{
    dprintf(STDIN_FILENO, "%s%c", text, '\0');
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
int libvirt_child_main(char **argv)
{
    alarm(LIFETIME_S);
    void *library = dlopen("libvirt.so.0", RTLD_LAZY);
    if (!library)
        end_child(dlerror());
    virConnectPtr connection = CALL(library, virConnectOpenReadOnly)(argv[1]);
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
