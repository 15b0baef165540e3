// Mounts over PATH a file of 32 MiB that serves one read or write at a time, each in so many
// milliseconds. It prints "ready", and keeps no data.
//
//     slow_file PATH MILLISECONDS
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/fuse.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

enum {
    FILE_SIZE = 32 << 20,
    MOST_BYTES = 128 << 10,
};

static int channel;
static union {
    struct {
        struct fuse_in_header head;
        struct fuse_read_in transfer; // a write begins in the same way
    };
    char bytes[2 * MOST_BYTES];
} request;

static void answer(int error, const void *body, size_t size)
{
    struct fuse_out_header head = { sizeof head + size, -error, request.head.unique };
    struct iovec parts[] = { { &head, sizeof head }, { (void *)body, size } };
    if (writev(channel, parts, 2) < 0 && errno != ENOENT)
        err(1, "answer");
}

#define ANSWER(type, ...) answer(0, &(struct type){ __VA_ARGS__ }, sizeof(struct type))

static void serve(unsigned delay_us)
{
    static const char zeroes[MOST_BYTES];
    switch (request.head.opcode) {
    case FUSE_INIT:
        ANSWER(fuse_init_out, FUSE_KERNEL_VERSION, FUSE_KERNEL_MINOR_VERSION,
               .max_write = MOST_BYTES);
        break;
    case FUSE_GETATTR:
        ANSWER(fuse_attr_out, .attr_valid = 3600,
               .attr = { .ino = 1, .size = FILE_SIZE, .mode = S_IFREG | 0600, .nlink = 1 });
        break;
    case FUSE_OPEN:
        ANSWER(fuse_open_out, .open_flags = FOPEN_DIRECT_IO);
        break;
    case FUSE_READ:
        usleep(delay_us);
        answer(0, zeroes, request.transfer.size);
        break;
    case FUSE_WRITE:
        usleep(delay_us);
        ANSWER(fuse_write_out, .size = request.transfer.size);
        break;
    case FUSE_FORGET:
    case FUSE_INTERRUPT:
        break;
    default:
        answer(ENOSYS, NULL, 0);
    }
}

int main(int argc, char **argv)
{
    if (argc != 3)
        errx(2, "usage: slow_file PATH MILLISECONDS");
    char options[100];
    channel = open("/dev/fuse", O_RDWR);
    snprintf(options, sizeof options, "fd=%d,rootmode=%o,user_id=0,group_id=0,max_read=%d", channel,
             S_IFREG, MOST_BYTES);
    if (mount("slow_file", argv[1], "fuse", 0, options) < 0)
        err(1, "mount");
    puts("ready");
    fflush(stdout);
    while (read(channel, &request, sizeof request) > 0)
        serve(1000 * strtoul(argv[2], NULL, 10));
}
