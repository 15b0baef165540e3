// Wakes at a steady rate, and does nothing else: nap MICROSECONDS
#include <err.h>
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    if (argc != 2)
        errx(2, "usage: nap MICROSECONDS");
    for (;;)
        usleep(atol(argv[1]));
}
