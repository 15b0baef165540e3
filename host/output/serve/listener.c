#include "host/output/serve/listener.h"

#include "host/recording/error.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <unistd.h>

static struct addrinfo *parse_address(const char *text)
{
    const char *colon = strrchr(text, ':');
    if (!colon || !g_ascii_string_to_unsigned(colon + 1, 10, 0, G_MAXUINT16, NULL, NULL))
        return NULL;
    bool is_bracketed = text[0] == '[' && colon[-1] == ']';
    g_autofree char *host = g_strndup(text + is_bracketed, colon - text - 2 * is_bracketed);
    const char *number = g_str_equal(host, "localhost") ? "127.0.0.1" : *host ? host : "0.0.0.0";
    struct addrinfo wanted = {
        .ai_flags = AI_NUMERICHOST | AI_NUMERICSERV,
        .ai_family = is_bracketed ? AF_INET6 : AF_INET,
        .ai_socktype = SOCK_STREAM,
    };
    struct addrinfo *found;
    return getaddrinfo(number, colon + 1, &wanted, &found) == 0 ? found : NULL;
}

int listener_open(const char *address, GError **error)
{
    struct addrinfo *parsed = parse_address(address);
    if (!parsed) {
        g_set_error(error, G_OPTION_ERROR, G_OPTION_ERROR_BAD_VALUE,
                    "%s is no address to listen on" HINT
                    "give numbers, as in 127.0.0.1:9762 or [::1]:9762",
                    address);
        return -1;
    }
    int fd = socket(parsed->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) < 0 ||
        bind(fd, parsed->ai_addr, parsed->ai_addrlen) < 0 || listen(fd, SOMAXCONN) < 0) {
        g_set_error(error, SERVE_ERROR, 0,
                    "cannot listen on %s: %s" HINT "choose another address or port with --listen",
                    address, g_strerror(errno));
        if (fd >= 0)
            close(fd);
        fd = -1;
    }
    freeaddrinfo(parsed);
    return fd;
}

char *listener_url(int fd)
{
    struct sockaddr_storage address = { 0 };
    socklen_t size = sizeof address;
    char host[NI_MAXHOST] = "", port[NI_MAXSERV] = "";
    getsockname(fd, (struct sockaddr *)&address, &size);
    getnameinfo((struct sockaddr *)&address, size, host, sizeof host, port, sizeof port,
                NI_NUMERICHOST | NI_NUMERICSERV);
    return g_strdup_printf(address.ss_family == AF_INET6 ? "http://[%s]:%s" : "http://%s:%s", host,
                           port);
}

bool listener_is_loopback(const struct sockaddr *peer)
{
    if (peer->sa_family == AF_INET)
        return ntohl(((const struct sockaddr_in *)peer)->sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
    const struct in6_addr *address = &((const struct sockaddr_in6 *)peer)->sin6_addr;
    return IN6_IS_ADDR_LOOPBACK(address) ||
           (IN6_IS_ADDR_V4MAPPED(address) && address->s6_addr[12] == IN_LOOPBACKNET);
}
