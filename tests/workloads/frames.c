// Sends Ethernet frames that nobody will answer. One that a full queue drops counts as sent.
//
//     frames INTERFACE COUNT BYTES
#include <err.h>
#include <errno.h>
#include <linux/if_packet.h>
#include <net/if.h>
#include <stdlib.h>
#include <sys/socket.h>

int main(int argc, char **argv)
{
    if (argc != 4)
        return 2;
    // Two local addresses, and the type that is set aside for experiments.
    static const unsigned char frame[1500] = { 2, 0, 0, 0, 0, 1, 2, 0, 0, 0, 0, 2, 0x88, 0xb5 };
    struct sockaddr_ll to = { AF_PACKET, .sll_ifindex = (int)if_nametoindex(argv[1]) };
    size_t bytes = strtoul(argv[3], NULL, 10);
    if (bytes > sizeof frame)
        return 2;
    int sender = socket(AF_PACKET, SOCK_RAW, 0);
    for (long left = strtol(argv[2], NULL, 10); left > 0; left--)
        if (sendto(sender, frame, bytes, 0, (struct sockaddr *)&to, sizeof to) < 0 &&
            errno != ENOBUFS)
            err(1, "%s", argv[1]);
    return 0;
}
