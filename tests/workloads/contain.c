// A container runtime in a page: new PID, mount and UTS namespaces, a root of its own, and cgroups.
// It prints the host PID of the command, which is PID 1 inside, and waits for it.
//
//     contain ROOT UID [CGROUP_FOLDER...] -- COMMAND...
#include <err.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define MUST(call)                                                                                 \
    if ((call) < 0)                                                                                \
    err(1, "%s", #call)

static void join_cgroup(const char *folder)
{
    MUST(chdir(folder));
    int fd = open("cgroup.procs", O_WRONLY);
    MUST(write(fd, "0", 1));
    close(fd);
}

static void enter_root(const char *root)
{
    MUST(unshare(CLONE_NEWNS | CLONE_NEWUTS));
    MUST(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL));
    MUST(mount(root, root, NULL, MS_BIND | MS_REC, NULL));
    MUST(chdir(root));
    MUST(mount("proc", "proc", "proc", 0, NULL));
    MUST(mount("/dev", "dev", NULL, MS_BIND | MS_REC, NULL));
    MUST(syscall(SYS_pivot_root, ".", "."));
    MUST(umount2(".", MNT_DETACH));
}

static void become_container(char **argv)
{
    char **word = argv + 3;
    cpu_set_t cpus; // which joining a cpuset may reset
    MUST(sched_getaffinity(0, sizeof(cpus), &cpus));
    for (; *word && strcmp(*word, "--") != 0; word++)
        join_cgroup(*word);
    MUST(sched_setaffinity(0, sizeof(cpus), &cpus));
    if (!*word || !word[1])
        errx(2, "no command");
    enter_root(argv[1]);
    MUST(setgid(atoi(argv[2])));
    MUST(setuid(atoi(argv[2])));
    MUST(prctl(PR_SET_PDEATHSIG, SIGKILL));
    execvp(word[1], word + 1);
    err(1, "%s", word[1]);
}

int main(int argc, char **argv)
{
    if (argc < 5)
        errx(2, "usage: contain ROOT UID [CGROUP_FOLDER...] -- COMMAND...");
    int until_exec[2];
    MUST(pipe2(until_exec, O_CLOEXEC));
    MUST(unshare(CLONE_NEWPID));
    pid_t pid = fork();
    MUST(pid);
    if (pid == 0) {
        // Our standard output is for the PID alone.
        dup2(STDERR_FILENO, STDOUT_FILENO);
        become_container(argv);
    }

    close(until_exec[1]);
    char nothing;
    MUST(read(until_exec[0], &nothing, 1));
    printf("ready %d\n", pid);
    fflush(stdout);
    int status;
    MUST(waitpid(pid, &status, 0));
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}
