// Visits each CPU in turn. There it reads from a device, past the cache, causes page faults, and
// spins for a while.
//
//     roam DEVICE BYTES
#include <err.h>
#include <fcntl.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/sysinfo.h>
#include <time.h>
#include <unistd.h>

enum {
    PAGE_BYTES = 4096,
    FAULTS_PER_CPU = 100,
    SPIN_MS = 20,
};

static char *map_pages(size_t bytes)
{
    char *pages = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED)
        err(1, "mmap");
    return pages;
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    int device = open(argv[1], O_RDONLY | O_DIRECT);
    long bytes = strtol(argv[2], NULL, 10);
    char *buffer = map_pages(bytes);
    for (int cpu = 0, count = get_nprocs_conf(); cpu < count; cpu++) {
        cpu_set_t set = { 0 };
        CPU_SET(cpu, &set);
        if (sched_setaffinity(0, sizeof set, &set) != 0 || pread(device, buffer, bytes, 0) != bytes)
            err(1, "on CPU %d", cpu);
        volatile char *pages = map_pages((size_t)FAULTS_PER_CPU * PAGE_BYTES);
        for (long i = 0; i < FAULTS_PER_CPU; i++)
            (void)pages[i * PAGE_BYTES];
        for (clock_t end = clock() + SPIN_MS * CLOCKS_PER_SEC / 1000; clock() < end;)
            continue;
    }
    return 0;
}
