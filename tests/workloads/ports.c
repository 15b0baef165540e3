// Reads an I/O port that QEMU emulates, so each read is an exit to user space. Needs root.
//
//     ports COUNT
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
    if (argc != 2)
        errx(2, "usage: ports COUNT");
    int ports = open("/dev/port", O_RDONLY);
    char byte;
    for (long left = strtol(argv[1], NULL, 10); left > 0; left--)
        if (pread(ports, &byte, 1, CMOS_DATA) != 1)
            err(1, "/dev/port");
    return 0;
}
