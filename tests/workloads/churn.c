// Makes short-lived processes. Each uses so much CPU time, then sleeps so long, then ends.
//
//     churn [-count N] [-parallel N] [-spin-us N] [-sleep-us N] [-same-pid] [CGROUP_FOLDER...]
//
// Given folders, each process is a container: it has a cgroup lxc.payload.brief-NUMBER in each,
// which goes when it does. With -same-pid, each has the PID of the one before.
#include <err.h>
#include <fcntl.h>
#include <getopt.h>
#include <limits.h>
#include <linux/sched.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum {
    MOST_PARALLEL = 4096
};

static long count = 1, parallel = 1, spin_us, sleep_us;
static int same_pid;
static char **folders;

static const char *cgroup_path(const char *folder, long number, const char *file)
{
    static char path[PATH_MAX];
    snprintf(path, sizeof(path), "%s/lxc.payload.brief-%ld/%s", folder, number, file);
    return path;
}

static long cpu_time_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

static void live(long number)
{
    for (char **folder = folders; *folder; folder++) {
        int fd = open(cgroup_path(*folder, number, "cgroup.procs"), O_WRONLY);
        if (write(fd, "0", 1) < 0)
            err(1, "%s", *folder);
        close(fd);
    }
    for (long end_us = cpu_time_us() + spin_us; cpu_time_us() < end_us;)
        for (volatile int i = 0; i < 2000; i++)
            ;
    if (sleep_us)
        usleep(sleep_us);
    _exit(0);
}

static pid_t start(long number, pid_t wanted_pid)
{
    for (char **folder = folders; *folder; folder++)
        if (mkdir(cgroup_path(*folder, number, ""), 0755) < 0)
            err(1, "%s", *folder);
    struct clone_args arguments = { .exit_signal = SIGCHLD };
    if (wanted_pid) {
        arguments.set_tid = (uintptr_t)&wanted_pid;
        arguments.set_tid_size = 1;
    }
    pid_t pid = (pid_t)syscall(SYS_clone3, &arguments, sizeof(arguments));
    if (pid < 0)
        err(1, "clone3");
    if (pid == 0)
        live(number);
    return pid;
}

static void finish(long number, pid_t pid)
{
    int status;
    if (waitpid(pid, &status, 0) < 0 || status != 0)
        errx(1, "process %ld failed", number);
    for (char **folder = folders; *folder; folder++)
        if (rmdir(cgroup_path(*folder, number, "")) < 0)
            err(1, "%s", *folder);
}

int main(int argc, char **argv)
{
    long *const numbers[] = { &count, &parallel, &spin_us, &sleep_us };
    const struct option options[] = {
        { "count", required_argument },
        { "parallel", required_argument },
        { "spin-us", required_argument },
        { "sleep-us", required_argument },
        { "same-pid", no_argument, &same_pid, 1 },
        { 0 },
    };
    for (int result, index; (result = getopt_long_only(argc, argv, "", options, &index)) != -1;) {
        if (result == '?')
            return 2;
        if (optarg)
            *numbers[index] = atol(optarg);
    }
    if (parallel < 1 || parallel > MOST_PARALLEL)
        errx(2, "-parallel takes 1 to %d", MOST_PARALLEL);
    folders = argv + optind;

    static pid_t pids[MOST_PARALLEL];
    for (long i = 0; i < count + parallel; i++) {
        pid_t *pid = &pids[i % parallel];
        if (*pid)
            finish(i - parallel, *pid);
        *pid = i < count ? start(i, same_pid ? *pid : 0) : 0;
    }
    return 0;
}
