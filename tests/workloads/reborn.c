// Spins for a given time of CPU in a child that has a chosen PID, and then prints that PID.
//
//     reborn PID MILLISECONDS    with PID 0 the kernel chooses
#include <linux/sched.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    pid_t pid = (pid_t)strtol(argv[1], NULL, 10);
    struct clone_args arguments = { .exit_signal = SIGCHLD,
                                    .set_tid = pid ? (uintptr_t)&pid : 0,
                                    .set_tid_size = pid ? 1 : 0 };
    long child = syscall(SYS_clone3, &arguments, sizeof arguments);
    if (child == 0) {
        while (clock() < strtol(argv[2], NULL, 10) * (CLOCKS_PER_SEC / 1000))
            for (volatile int i = 0; i < 100000; i++)
                continue;
        _exit(0);
    }
    if (child < 0) {
        perror("clone3");
        return 1;
    }
    wait(NULL);
    printf("%ld\n", child);
    fflush(stdout);
    pause();
}
