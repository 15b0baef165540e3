// A real KVM guest in 2 MiB: a few instructions in long mode, at ring 3, which is all that a
// software back end such as PVM runs at full speed. Once every vCPU runs, it prints "ready" and
// their TIDs.
//
//     tinyvm [-name NAME] [-vcpus N] [-stride N] [-mode MODE] [-sleep-us N] [-count N]
//            [-batches N] [-memory-mib N] [-pages small|huge|mergeable] [-irqchip]
//            [-log-dirty]
//
// -stride leaves gaps between KVM's ids. In mode idle, the VMM sleeps at each exit. In mode timed,
// the guest runs CPUID -count times, and the VMM then prints how long each took; it ends after
// -batches of those. In mode halt, the guest is halted inside KVM for ever. In mode touch, it
// writes to each page of its further memory in turn.
//
// -memory-mib adds that much memory, resident and all alike. At each SIGUSR1 the VMM discards it,
// as for a balloon, and as much again that is not the guest's. With -irqchip, KVM halts a vCPU
// whose page is in swap, and fetches the page on another thread. -log-dirty has KVM log
// the guest's writes, as for a migration.
#include <err.h>
#include <fcntl.h>
#include <getopt.h>
#include <linux/kvm.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum {
    HUGE_PAGE_SIZE = 2 << 20,
    BASE_SIZE = HUGE_PAGE_SIZE,
    MAX_FURTHER_MIB = 1000,
    TABLES_ADDRESS = 0x1000,
    CODE_ADDRESS = 0x10000,
    MAX_VCPUS = 64,
    MAX_CPUID_ENTRIES = 256,
};

// RSI holds an address just past the memory, where a store is an MMIO exit.
static const struct {
    const char *name;
    const char code[24];
} modes[] = {
    { "spin", "\xeb\xfe" },                  // jmp .
    { "idle", "\x88\x06\xeb\xfc" },          // mov %al, (%rsi)
    { "mmio", "\x88\x06\xeb\xfc" },          //
    { "pio", "\xe6\x80\xeb\xfc" },           // out %al, $0x80
    { "cpuid", "\x31\xc0\x0f\xa2\xeb\xfa" }, // xor %eax, %eax; cpuid
    { "pause", "\xf3\x90\xeb\xfc" },         // pause
    { "sweep", "\xee\xff\xc2\xeb\xfb" },     // out %al, (%dx); inc %edx
    { "halt", "\xeb\xfe" },                  // never reached
    // cpuid, %ebp times; then a store, and all again
    { "timed", "\x89\xef\x31\xc0\x0f\xa2\xff\xcf\x75\xf8\x88\x06\xeb\xf2" },
    // from BASE_SIZE up to %rsi, a page at a time: movb $1, (%rdi); and all again
    { "touch", "\xbf\x00\x00\x20\x00\xc6\x07\x01\x48\x81\xc7\x00\x10\x00\x00"
               "\x48\x39\xf7\x72\xf1\xeb\xea" },
};

typedef struct {
    int index;
    int fd;
    pid_t tid;
    struct kvm_run *run;
} Vcpu;

static long sleep_us, timed_count, batch_count = 1;
static pthread_barrier_t all_running;
static char *memory;
static size_t memory_size = BASE_SIZE;
static const char *page_kind = "small";
static bool has_irqchip, logs_dirty;

#define CONTROL(fd, request, argument) control(fd, request, (uintptr_t)(argument), #request)

static int control(int fd, unsigned long request, uintptr_t argument, const char *name)
{
    int result = ioctl(fd, request, argument);
    if (result < 0)
        err(1, "%s", name);
    return result;
}

static void *map(size_t size, int flags, int fd)
{
    void *start = mmap(NULL, size, PROT_READ | PROT_WRITE, flags, fd, 0);
    if (start == MAP_FAILED)
        err(1, "mmap");
    return start;
}

static void fill_further_memory(void)
{
    size_t size = memory_size - BASE_SIZE;
    if (strcmp(page_kind, "huge") == 0 && madvise(memory + BASE_SIZE, size, MADV_HUGEPAGE) != 0)
        err(1, "MADV_HUGEPAGE");
    if (strcmp(page_kind, "mergeable") == 0 &&
        madvise(memory + BASE_SIZE, size, MADV_MERGEABLE) != 0)
        err(1, "MADV_MERGEABLE");
    memset(memory + BASE_SIZE, 1, size);
}

static void discard_further_memory(void)
{
    size_t size = memory_size - BASE_SIZE;
    madvise(map(size, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1), size, MADV_DONTNEED);
    madvise(memory + BASE_SIZE, size, MADV_DONTNEED);
}

static void add_memory(int vm, const char *mode)
{
    enum {
        USER_WRITABLE = 7,
        HUGE = 0x80
    };
    memory = map(memory_size, MAP_PRIVATE | MAP_ANONYMOUS, -1);
    madvise(memory, memory_size, MADV_NOHUGEPAGE);
    fill_further_memory();
    uint64_t *tables = (uint64_t *)(memory + TABLES_ADDRESS);
    tables[0] = (TABLES_ADDRESS + 0x1000) | USER_WRITABLE;
    tables[512] = (TABLES_ADDRESS + 0x2000) | USER_WRITABLE;
    for (size_t address = 0; address <= memory_size; address += HUGE_PAGE_SIZE)
        tables[1024 + address / HUGE_PAGE_SIZE] = address | USER_WRITABLE | HUGE;

    size_t i = 0;
    while (strcmp(modes[i].name, mode) != 0)
        if (++i == sizeof(modes) / sizeof(*modes))
            errx(2, "there is no mode %s", mode);
    memcpy(memory + CODE_ADDRESS, modes[i].code, sizeof(modes[i].code));

    struct kvm_userspace_memory_region region = { .flags = logs_dirty ? KVM_MEM_LOG_DIRTY_PAGES : 0,
                                                  .memory_size = memory_size,
                                                  .userspace_addr = (uintptr_t)memory };
    CONTROL(vm, KVM_SET_USER_MEMORY_REGION, &region);
}

static void enter_long_mode(int kvm, int vcpu)
{
    struct kvm_cpuid2 *cpuid =
        calloc(1, sizeof(*cpuid) + MAX_CPUID_ENTRIES * sizeof(*cpuid->entries));
    cpuid->nent = MAX_CPUID_ENTRIES;
    CONTROL(kvm, KVM_GET_SUPPORTED_CPUID, cpuid);
    CONTROL(vcpu, KVM_SET_CPUID2, cpuid);
    free(cpuid);

    struct kvm_sregs special;
    CONTROL(vcpu, KVM_GET_SREGS, &special);
    special.cr0 = 0x80050033; // paging and protection
    special.cr3 = TABLES_ADDRESS;
    special.cr4 = 0x20;   // PAE
    special.efer = 0x500; // long mode
    struct kvm_segment flat = { .limit = ~0U, .present = 1, .dpl = 3, .s = 1, .g = 1 };
    special.cs = special.ss = flat;
    special.cs.selector = 0x33, special.cs.type = 11, special.cs.l = 1;
    special.ss.selector = 0x2b, special.ss.type = 3, special.ss.db = 1;
    special.ds = special.es = special.fs = special.gs = special.ss;
    CONTROL(vcpu, KVM_SET_SREGS, &special);

    // Bochs, unlike a real CPU, holds back the host's interrupts while the guest has its own off.
    enum {
        FLAGS_ALLOWING_IO_AND_INTERRUPTS = 0x3202
    };
    struct kvm_regs general = { .rip = CODE_ADDRESS,
                                .rsi = memory_size,
                                .rbp = timed_count,
                                .rflags = FLAGS_ALLOWING_IO_AND_INTERRUPTS };
    CONTROL(vcpu, KVM_SET_REGS, &general);
}

__attribute__((noinline)) void serve_exit(const struct kvm_run *run)
{
    if (run->exit_reason != KVM_EXIT_MMIO && run->exit_reason != KVM_EXIT_IO)
        errx(1, "the guest stopped, with exit reason %u", run->exit_reason);
    if (sleep_us)
        usleep(sleep_us);
}

static void time_guest(const Vcpu *vcpu)
{
    struct timespec start, end;
    clock_gettime(CLOCK_MONOTONIC, &start);
    CONTROL(vcpu->fd, KVM_RUN, 0);
    clock_gettime(CLOCK_MONOTONIC, &end);
    double taken_ns = (end.tv_sec - start.tv_sec) * 1e9 + (end.tv_nsec - start.tv_nsec);
    printf("%.0f ns each\n", taken_ns / timed_count);
}

static void *run_vcpu(void *data)
{
    Vcpu *vcpu = data;
    char name[32];
    snprintf(name, sizeof(name), "CPU %d/KVM", vcpu->index);
    pthread_setname_np(pthread_self(), name);
    vcpu->tid = gettid();

    // A run that returns at once binds the vCPU to this thread before we say that we are ready.
    vcpu->run->immediate_exit = 1;
    ioctl(vcpu->fd, KVM_RUN, 0);
    vcpu->run->immediate_exit = 0;
    pthread_barrier_wait(&all_running);

    if (timed_count) {
        for (long i = 0; i < batch_count; i++)
            time_guest(vcpu);
        exit(0);
    }
    for (;;)
        if (ioctl(vcpu->fd, KVM_RUN, 0) == 0)
            serve_exit(vcpu->run);
    return NULL;
}

static void run_vm(const char *mode, int count, int stride)
{
    static Vcpu vcpus[MAX_VCPUS];
    int kvm = open("/dev/kvm", O_RDWR | O_CLOEXEC);
    if (kvm < 0)
        err(1, "/dev/kvm");
    int vm = CONTROL(kvm, KVM_CREATE_VM, 0);
    add_memory(vm, mode);
    bool is_halted = strcmp(mode, "halt") == 0;
    if (is_halted || has_irqchip)
        CONTROL(vm, KVM_CREATE_IRQCHIP, 0);

    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGUSR1);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    pthread_barrier_init(&all_running, NULL, count + 1);
    for (int i = 0; i < count; i++) {
        int fd = CONTROL(vm, KVM_CREATE_VCPU, i * stride);
        vcpus[i] =
            (Vcpu){ i, fd, .run = map(CONTROL(kvm, KVM_GET_VCPU_MMAP_SIZE, 0), MAP_SHARED, fd) };
        enter_long_mode(kvm, fd);
        if (is_halted)
            CONTROL(fd, KVM_SET_MP_STATE, &(struct kvm_mp_state){ KVM_MP_STATE_HALTED });
        pthread_t thread;
        if (pthread_create(&thread, NULL, run_vcpu, &vcpus[i]) != 0)
            errx(1, "cannot start a thread");
    }
    pthread_barrier_wait(&all_running);

    printf("ready");
    for (int i = 0; i < count; i++)
        printf(" %d", vcpus[i].tid);
    printf("\n");
    fflush(stdout);
    for (;;)
        if (sigwaitinfo(&signals, NULL) == SIGUSR1)
            discard_further_memory();
}

int main(int argc, char **argv)
{
    static const struct option options[] = {
        { "name", required_argument, NULL, 'n' },
        { "vcpus", required_argument, NULL, 'v' },
        { "stride", required_argument, NULL, 't' },
        { "mode", required_argument, NULL, 'm' },
        { "sleep-us", required_argument, NULL, 's' },
        { "count", required_argument, NULL, 'c' },
        { "batches", required_argument, NULL, 'b' },
        { "memory-mib", required_argument, NULL, 'r' },
        { "pages", required_argument, NULL, 'p' },
        { "irqchip", no_argument, NULL, 'i' },
        { "log-dirty", no_argument, NULL, 'd' },
        { 0 },
    };
    const char *mode = "spin";
    int count = 1, stride = 1;
    long further_mib = 0;
    for (int option; (option = getopt_long_only(argc, argv, "", options, NULL)) != -1;) {
        if (option == '?')
            return 2;
        if (option == 'v')
            count = atoi(optarg);
        if (option == 't')
            stride = atoi(optarg);
        if (option == 'm')
            mode = optarg;
        if (option == 's')
            sleep_us = atol(optarg);
        if (option == 'c')
            timed_count = atol(optarg);
        if (option == 'b')
            batch_count = atol(optarg);
        if (option == 'r')
            further_mib = atol(optarg);
        if (option == 'p')
            page_kind = optarg;
        if (option == 'i')
            has_irqchip = true;
        if (option == 'd')
            logs_dirty = true;
    }
    if (further_mib < 0 || further_mib > MAX_FURTHER_MIB || further_mib % 2 != 0)
        errx(2, "-memory-mib takes an even number up to %d", MAX_FURTHER_MIB);
    memory_size += further_mib << 20;
    if (count < 1 || count > MAX_VCPUS)
        errx(2, "-vcpus takes 1 to %d", MAX_VCPUS);
    if (strcmp(mode, "idle") == 0 && !sleep_us)
        sleep_us = 80000;
    run_vm(mode, count, stride);
}
