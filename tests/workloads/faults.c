// Causes a known number of page faults in touch_pages.
//
//     faults PAGES LOG    at each SIGUSR1 it faults in PAGES pages
//
// LOG grows by a byte whenever it is ready for the signal.
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    PAGE_BYTES = 4096,
    BATCH_PAGES = 250,
};

__attribute__((noinline)) void touch_pages(volatile char *pages)
{
    for (long i = 0; i < BATCH_PAGES; i++)
        pages[i * PAGE_BYTES] = 1;
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    long count = strtol(argv[1], NULL, 10);
    int log = open(argv[2], O_WRONLY | O_CREAT, 0644);
    size_t size = (size_t)BATCH_PAGES * PAGE_BYTES;
    char *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED)
        return 1;
    madvise(pages, size, MADV_NOHUGEPAGE);

    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGUSR1);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    while (write(log, ".", 1) == 1) {
        sigwaitinfo(&signals, NULL);
        for (long done = 0; done < count; done += BATCH_PAGES) {
            touch_pages(pages);
            madvise(pages, size, MADV_DONTNEED);
        }
    }
    return 1;
}
