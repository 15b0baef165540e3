// A VMM with one global lock, like QEMU's, around a real KVM guest of a few instructions in real
// mode. Each vCPU takes the lock at every exit. Once they all run, it prints "ready" and their
// TIDs, and then obeys one command on each line of its input:
//
//     sync FILE      write to the file directly and flush it, with the lock
//     hold           sleep with the lock until the next line
//     spin           stay busy with it until the next line
//     pause          call the vCPUs back, and park them until the next line
//
// It prints "begun" once a command has begun, and "done" at its end.
//
//     lockvm [-name NAME] [-vcpus N] [-halt] [-unstarted]
//
// With -halt the guest halts, which the VMM handles by waiting for ever. With -unstarted a further
// vCPU is made, which is run once and then left waiting, as for a start-up IPI.
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <getopt.h>
#include <linux/kvm.h>
#include <poll.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    MEMORY_SIZE = 4096,
    MAX_VCPUS = 8,
    EXIT_PAUSE_US = 1000, // outside the lock, so that the VM takes little CPU
};

typedef struct {
    int fd;
    pid_t tid;
    bool is_started;
    pthread_t thread;
    struct kvm_run *run;
} Vcpu;

static pthread_mutex_t global_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER, never = PTHREAD_COND_INITIALIZER;
static Vcpu vcpus[MAX_VCPUS + 1];
static int vcpu_count = 1, ready_count, parked_count;
static bool is_paused;

static int must(int result, const char *what)
{
    if (result < 0)
        err(1, "%s", what);
    return result;
}

static void count_in(int *count)
{
    ++*count;
    pthread_cond_broadcast(&changed);
}

// It is called with the lock.
static void serve_exit(Vcpu *vcpu, bool was_kicked)
{
    while (!vcpu->is_started || vcpu->run->exit_reason == KVM_EXIT_HLT)
        pthread_cond_wait(&never, &global_lock);
    if (!was_kicked)
        return;
    count_in(&parked_count);
    while (is_paused)
        pthread_cond_wait(&changed, &global_lock);
    parked_count--;
    vcpu->run->immediate_exit = 0;
}

static void *run_vcpu(void *data)
{
    Vcpu *vcpu = data;
    char name[32];
    snprintf(name, sizeof(name), "CPU %d/KVM", (int)(vcpu - vcpus));
    pthread_setname_np(pthread_self(), name);
    vcpu->tid = gettid();
    vcpu->run->immediate_exit = !vcpu->is_started;
    for (bool is_first = true;; is_first = false) {
        int result = ioctl(vcpu->fd, KVM_RUN, 0);
        if (result < 0 && errno != EINTR)
            err(1, "KVM_RUN");
        pthread_mutex_lock(&global_lock);
        if (is_first)
            count_in(&ready_count);
        serve_exit(vcpu, result < 0);
        pthread_mutex_unlock(&global_lock);
        usleep(EXIT_PAUSE_US);
    }
    return NULL;
}

static void *map(size_t size, int flags, int fd)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, flags, fd, 0);
    if (memory == MAP_FAILED)
        err(1, "mmap");
    return memory;
}

static void add_vcpu(int kvm, int vm, int index)
{
    Vcpu *vcpu = &vcpus[index];
    vcpu->is_started = index < vcpu_count;
    vcpu->fd = must(ioctl(vm, KVM_CREATE_VCPU, index), "KVM_CREATE_VCPU");
    vcpu->run = map(ioctl(kvm, KVM_GET_VCPU_MMAP_SIZE, 0), MAP_SHARED, vcpu->fd);
    struct kvm_sregs special;
    must(ioctl(vcpu->fd, KVM_GET_SREGS, &special), "KVM_GET_SREGS");
    special.cs.base = special.cs.selector = 0;
    must(ioctl(vcpu->fd, KVM_SET_SREGS, &special), "KVM_SET_SREGS");
    must(ioctl(vcpu->fd, KVM_SET_REGS, &(struct kvm_regs){ .rflags = 2 }), "KVM_SET_REGS");
    if (pthread_create(&vcpu->thread, NULL, run_vcpu, vcpu) != 0)
        errx(1, "cannot start a thread");
}

// It returns with the lock.
static void start_vm(bool halts, int total)
{
    int kvm = must(open("/dev/kvm", O_RDWR | O_CLOEXEC), "/dev/kvm");
    int vm = must(ioctl(kvm, KVM_CREATE_VM, 0), "KVM_CREATE_VM");
    char *memory = map(MEMORY_SIZE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
    // hlt; or out %al, $0x80 for ever
    strcpy(memory, halts ? "\xf4" : "\xe6\x80\xeb\xfc");
    struct kvm_userspace_memory_region region = { .memory_size = MEMORY_SIZE,
                                                  .userspace_addr = (uintptr_t)memory };
    must(ioctl(vm, KVM_SET_USER_MEMORY_REGION, &region), "KVM_SET_USER_MEMORY_REGION");
    for (int i = 0; i < total; i++)
        add_vcpu(kvm, vm, i);
    pthread_mutex_lock(&global_lock);
    while (ready_count < total)
        pthread_cond_wait(&changed, &global_lock);
}

static void park_vcpus(void)
{
    is_paused = true;
    for (int i = 0; i < vcpu_count; i++)
        vcpus[i].run->immediate_exit = 1;
    while (parked_count < vcpu_count)
        pthread_cond_wait(&changed, &global_lock);
}

static void sync_file(const char *path)
{
    static const char block[4096] __attribute__((aligned(4096))) = "written";
    int fd = must(open(path, O_WRONLY | O_DIRECT | O_CLOEXEC), path);
    must((int)write(fd, block, sizeof(block)), path);
    must(fsync(fd), path);
    close(fd);
}

// It is called with the lock.
static void obey(const char *command, const char *argument)
{
    char line[16];
    if (strcmp(command, "pause") == 0)
        park_vcpus();
    puts("begun");
    while (strcmp(command, "spin") == 0 && !poll(&(struct pollfd){ STDIN_FILENO, POLLIN }, 1, 0))
        continue;
    if (strcmp(command, "sync") == 0)
        sync_file(argument);
    else if (!fgets(line, sizeof(line), stdin))
        exit(0);
    is_paused = false;
    pthread_cond_broadcast(&changed);
    puts("done");
}

int main(int argc, char **argv)
{
    static const struct option options[] = {
        { "name", required_argument, NULL, 'n' },
        { "vcpus", required_argument, NULL, 'v' },
        { "halt", no_argument, NULL, 'h' },
        { "unstarted", no_argument, NULL, 'u' },
        { 0 },
    };
    bool halts = false, has_unstarted = false;
    for (int option; (option = getopt_long_only(argc, argv, "", options, NULL)) != -1;) {
        if (option == '?')
            return 2;
        if (option == 'v')
            vcpu_count = atoi(optarg);
        halts |= option == 'h';
        has_unstarted |= option == 'u';
    }
    if (vcpu_count < 1 || vcpu_count > MAX_VCPUS)
        errx(2, "-vcpus takes 1 to %d", MAX_VCPUS);

    setlinebuf(stdout);
    start_vm(halts, vcpu_count + has_unstarted);
    pthread_mutex_unlock(&global_lock);
    printf("ready");
    for (int i = 0; i < vcpu_count; i++)
        printf(" %d", vcpus[i].tid);
    printf("\n");
    for (char line[512]; fgets(line, sizeof(line), stdin);) {
        char command[16] = "", argument[sizeof(line)] = "";
        sscanf(line, "%15s %511s", command, argument);
        pthread_mutex_lock(&global_lock);
        obey(command, argument);
        pthread_mutex_unlock(&global_lock);
    }
    return 0;
}
