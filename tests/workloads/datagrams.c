// Sends datagrams from one connected socket to another, both inherited, and prints how long each
// took to arrive, for each batch.
//
//     datagrams SENDING_FD RECEIVING_FD COUNT BATCHES
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <time.h>

static double now_ns(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1e9 + time.tv_nsec;
}

int main(int argc, char **argv)
{
    if (argc != 5)
        errx(2, "usage: datagrams SENDING_FD RECEIVING_FD COUNT BATCHES");
    int sender = atoi(argv[1]), receiver = atoi(argv[2]), count = atoi(argv[3]);
    char bytes[64] = "";
    for (int batches = atoi(argv[4]); batches > 0; batches--) {
        double start_ns = now_ns();
        for (int i = 0; i < count; i++)
            if (send(sender, bytes, sizeof bytes, 0) < 0 ||
                recv(receiver, bytes, sizeof bytes, 0) < 0)
                err(1, "a datagram was not delivered");
        printf("%.0f ns each\n", (now_ns() - start_ns) / count);
    }
    return 0;
}
