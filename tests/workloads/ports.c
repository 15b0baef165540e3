// Reads an I/O port that QEMU emulates, so each read is an exit to user space. Needs root.
//
//     ports COUNT [PORT]
#include <err.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

// The data port of the real-time clock.
enum {
    CMOS_DATA = 0x71
};

int main(int argc, char **argv)
{
    if (argc != 2 && argc != 3)
        errx(2, "usage: ports COUNT [PORT]");
    int ports = open("/dev/port", O_RDONLY);
    off_t port = argc == 3 ? strtol(argv[2], NULL, 0) : CMOS_DATA;
    char byte;
    for (long left = strtol(argv[1], NULL, 10); left > 0; left--)
        if (pread(ports, &byte, 1, port) != 1)
            err(1, "/dev/port");
    return 0;
}
