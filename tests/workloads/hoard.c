// Takes memory, and then prints "full".
//
//     hoard MIB lock|touch
//
// It either keeps that memory out of swap, or writes to each of its pages in turn for ever.
#include <err.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    PAGE_BYTES = 4096
};

static void touch(volatile char *memory, size_t size)
{
    for (size_t i = 0; i < size; i += PAGE_BYTES)
        memory[i] = 1;
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    size_t size = strtoul(argv[1], NULL, 10) << 20;
    char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        err(1, "mmap");
    madvise(memory, size, MADV_NOHUGEPAGE);
    int locks = strcmp(argv[2], "lock") == 0;
    while (locks && mlock(memory, size) != 0)
        if (errno != EAGAIN)
            err(1, "mlock");
    touch(memory, size);
    puts("full");
    fflush(stdout);
    if (locks)
        pause();
    for (;;)
        touch(memory, size);
}
