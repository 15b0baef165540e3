// Makes requests of 4 KiB to a file or a device, past the page cache, in the ways that VMMs do.
//
//     requests [-vm] [-engine threads|aio|io_uring] [-depth N] [-count N] [-reads] [-cached]
//              PATH [WORD...]
//
// With -depth, so many threads each read for ever. With -count it prints "ready", and for each line
// of its input makes so many reads, half as many writes and a quarter as many flushes. It then
// prints the time that each kind took in all. -reads leaves out the other two. With -vm it has a
// vCPU, which never runs.
#include <err.h>
#include <fcntl.h>
#include <getopt.h>
#include <linux/aio_abi.h>
#include <linux/io_uring.h>
#include <linux/kvm.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum {
    BLOCK = 4096,
    BLOCKS = 256,
};

typedef enum {
    READ,
    WRITE,
    FLUSH,
} Op;

static int file;
static char buffer[BLOCK] __attribute__((aligned(BLOCK)));

static long by_thread(Op op, off_t offset)
{
    if (op == FLUSH)
        return fdatasync(file);
    return op == READ ? pread(file, buffer, BLOCK, offset) : pwrite(file, buffer, BLOCK, offset);
}

static long by_aio(Op op, off_t offset)
{
    static aio_context_t context;
    if (!context && syscall(SYS_io_setup, 1, &context) < 0)
        err(1, "io_setup");
    struct iocb request = { .aio_fildes = file, .aio_lio_opcode = IOCB_CMD_FDSYNC };
    if (op != FLUSH) {
        request.aio_lio_opcode = op == READ ? IOCB_CMD_PREAD : IOCB_CMD_PWRITE;
        request.aio_buf = (uintptr_t)buffer;
        request.aio_nbytes = BLOCK;
        request.aio_offset = offset;
    }
    struct io_event event;
    if (syscall(SYS_io_submit, context, 1, &(struct iocb *){ &request }) != 1 ||
        syscall(SYS_io_getevents, context, 1, 1, &event, NULL) != 1)
        err(1, "AIO");
    return event.res;
}

// The ring has one entry, so the index in its array is always 0.
static long by_uring(Op op, off_t offset)
{
    static struct io_uring_params layout;
    static int ring;
    static char *rings;
    static struct io_uring_sqe *entry;
    if (!ring) {
        ring = (int)syscall(SYS_io_uring_setup, 1, &layout);
        rings = mmap(NULL, BLOCK, PROT_READ | PROT_WRITE, MAP_SHARED, ring, IORING_OFF_SQ_RING);
        entry =
            mmap(NULL, sizeof *entry, PROT_READ | PROT_WRITE, MAP_SHARED, ring, IORING_OFF_SQES);
        if (rings == MAP_FAILED || entry == MAP_FAILED)
            err(1, "io_uring_setup");
    }
    *entry = (struct io_uring_sqe){ .opcode = IORING_OP_FSYNC, .fd = file };
    if (op != FLUSH) {
        entry->opcode = op == READ ? IORING_OP_READ : IORING_OP_WRITE;
        entry->addr = (uintptr_t)buffer;
        entry->len = BLOCK;
        entry->off = offset;
    }
    ++*(unsigned *)(rings + layout.sq_off.tail);
    if (syscall(SYS_io_uring_enter, ring, 1, 1, IORING_ENTER_GETEVENTS, NULL, 0) != 1)
        err(1, "io_uring_enter");
    unsigned index = (*(unsigned *)(rings + layout.cq_off.head))++ % layout.cq_entries;
    return ((struct io_uring_cqe *)(rings + layout.cq_off.cqes))[index].res;
}

static long (*engine)(Op op, off_t offset) = by_thread;

// The blocks are far apart, so that no two requests are merged.
static void request(Op op, unsigned long number)
{
    long result = engine(op, (off_t)(number * 74 % BLOCKS * BLOCK));
    if (result != (op == FLUSH ? 0 : BLOCK))
        errx(1, "a request gave %ld", result);
}

static void *read_for_ever(void *unused)
{
    for (unsigned long number = gettid();; number++)
        request(READ, number);
    return unused;
}

static int64_t now_ns(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000L + time.tv_nsec;
}

static void answer_lines(long count, Op last)
{
    puts("ready");
    for (char line[16]; fflush(stdout) == 0 && fgets(line, sizeof line, stdin);) {
        for (Op op = READ; op <= last; op++) {
            int64_t start_ns = now_ns();
            for (long i = 0; i < count >> op; i++)
                request(op, i);
            printf("%ld%c", now_ns() - start_ns, op == last ? '\n' : ' ');
        }
    }
}

static void become_vm(void)
{
    int vm = ioctl(open("/dev/kvm", O_RDWR), KVM_CREATE_VM, 0);
    if (ioctl(vm, KVM_CREATE_VCPU, 0) < 0)
        err(1, "KVM");
}

int main(int argc, char **argv)
{
    static const struct option options[] = {
        { "vm", no_argument, NULL, 'v' },
        { "engine", required_argument, NULL, 'e' },
        { "depth", required_argument, NULL, 'd' },
        { "count", required_argument, NULL, 'n' },
        { "cached", no_argument, NULL, 'c' },
        { "reads", no_argument, NULL, 'r' },
        { 0 },
    };
    long depth = 1, count = 0;
    Op last = FLUSH;
    int flags = O_RDWR | O_DIRECT;
    for (int option; (option = getopt_long_only(argc, argv, "", options, NULL)) >= 0;) {
        if (option == 'v')
            become_vm();
        else if (option == 'e')
            engine = !strcmp(optarg, "aio")        ? by_aio
                     : !strcmp(optarg, "io_uring") ? by_uring
                                                   : by_thread;
        else if (option == 'd' || option == 'n')
            *(option == 'd' ? &depth : &count) = strtol(optarg, NULL, 10);
        else if (option == 'c')
            flags = O_RDWR;
        else if (option == 'r')
            last = READ;
        else
            return 2;
    }
    if (optind >= argc || (file = open(argv[optind], flags)) < 0)
        err(1, "open");
    if (count) {
        answer_lines(count, last);
        return 0;
    }
    for (pthread_t thread; --depth > 0;)
        pthread_create(&thread, NULL, read_for_ever, NULL);
    read_for_ever(NULL);
}
