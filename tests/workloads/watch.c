// Prints some files again and again, as Python is too slow for that under emulation.
//
//     watch FILE...
//
// Each line has the time on CLOCK_MONOTONIC before and after the reading, then each file's text,
// all parted by tabs. A file that is gone has no text.
#include <fcntl.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

enum {
    PAUSE_US = 40000,
    MAX_FILES = 64,
    MAX_BYTES = 1024
};

static long now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

static void read_as_line(int fd, char text[MAX_BYTES])
{
    ssize_t length = pread(fd, text, MAX_BYTES - 1, 0);
    text[length > 0 ? length : 0] = '\0';
    for (char *c = text; *c; c++)
        if (*c == '\n' || *c == '\t')
            *c = ' ';
}

int main(int argc, char **argv)
{
    static char texts[MAX_FILES][MAX_BYTES];
    int fds[MAX_FILES];
    int count = argc - 1;
    if (count > MAX_FILES)
        return 2;
    for (int i = 0; i < count; i++)
        fds[i] = open(argv[i + 1], O_RDONLY);

    for (;; usleep(PAUSE_US)) {
        long before_ns = now_ns();
        for (int i = 0; i < count; i++)
            read_as_line(fds[i], texts[i]);
        printf("%ld\t%ld", before_ns, now_ns());
        for (int i = 0; i < count; i++)
            printf("\t%s", texts[i]);
        if (putchar('\n') == EOF || fflush(stdout) == EOF)
            return 1;
    }
}
