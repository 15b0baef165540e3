// Keeps RTNL, the lock over the kernel's network settings, held until it is killed, as a slow
// driver would. All changes to the machine's network wait meanwhile, so it is for a lab only.
//
// It asks a tap of its own for its name. The kernel writes the answer while it holds the lock, and
// the page for that answer never arrives.
#include <err.h>
#include <fcntl.h>
#include <linux/if.h>
#include <linux/if_tun.h>
#include <linux/userfaultfd.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    PAGE_BYTES = 4096,
    LONGEST_S = 120,
};

static int tap;

static void *ask_name(void *answer)
{
    ioctl(tap, TUNGETIFF, answer);
    return NULL;
}

int main(void)
{
    alarm(LONGEST_S);
    tap = open("/dev/net/tun", O_RDWR);
    if (ioctl(tap, TUNSETIFF, &(struct ifreq){ .ifr_flags = IFF_TAP }) != 0)
        err(1, "/dev/net/tun");

    // The kernel first reads the request, without the lock, so only writes are held up.
    char *page = mmap(NULL, PAGE_BYTES, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    struct uffdio_range range = { (unsigned long)page, PAGE_BYTES };
    struct uffdio_register watch = { range, UFFDIO_REGISTER_MODE_WP };
    struct uffdio_writeprotect protect = { range, UFFDIO_WRITEPROTECT_MODE_WP };
    int faults = (int)syscall(SYS_userfaultfd, 0);
    if (ioctl(faults, UFFDIO_API, &(struct uffdio_api){ UFFD_API }) != 0 ||
        ioctl(faults, UFFDIO_REGISTER, &watch) != 0 ||
        ioctl(faults, UFFDIO_WRITEPROTECT, &protect) != 0)
        err(1, "userfaultfd");

    pthread_t thread;
    struct uffd_msg fault;
    if (pthread_create(&thread, NULL, ask_name, page) != 0 ||
        read(faults, &fault, sizeof fault) < 0)
        err(1, "no fault came");
    dprintf(STDOUT_FILENO, "held\n");
    return pause();
}
