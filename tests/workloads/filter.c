// Loads a BPF program of each NAME in turn, once the last has gone, and runs it for MILLISECONDS.
// Meanwhile the process has the same name. It prints each program's address. The first program is
// loaded at once, and waits for a line of input. One named `classic` is a classic socket filter.
//
//     filter MILLISECONDS NAME...
#include <err.h>
#include <linux/bpf.h>
#include <linux/filter.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum {
    LENGTH = 2000
};

static int call(enum bpf_cmd command, union bpf_attr *attr)
{
    int result = (int)syscall(SYS_bpf, command, attr, sizeof *attr);
    if (result < 0)
        err(1, "bpf");
    return result;
}

static int load(const char *name)
{
    static struct bpf_insn code[LENGTH] = { { BPF_ALU64 | BPF_MOV | BPF_K, .imm = 1 } };
    for (int i = 1; i < LENGTH - 1; i++)
        code[i] = (struct bpf_insn){ BPF_ALU64 | BPF_MUL | BPF_K, .imm = 3 };
    code[LENGTH - 1].code = BPF_JMP | BPF_EXIT;
    static union bpf_attr attr;
    attr.prog_type = BPF_PROG_TYPE_SOCKET_FILTER;
    attr.insn_cnt = LENGTH;
    attr.insns = (uintptr_t)code;
    attr.license = (uintptr_t) "GPL";
    strncpy(attr.prog_name, name, sizeof attr.prog_name - 1);
    int fd = call(BPF_PROG_LOAD, &attr);

    uint64_t address = 0;
    struct bpf_prog_info info = { .nr_jited_ksyms = 1, .jited_ksyms = (uintptr_t)&address };
    static union bpf_attr query;
    query.info = (typeof(query.info)){ fd, sizeof info, (uintptr_t)&info };
    call(BPF_OBJ_GET_INFO_BY_FD, &query);
    printf("%lx\n", address);
    fflush(stdout);
    return fd;
}

static void run(int fd, long milliseconds)
{
    static char packet[64];
    static union bpf_attr attr;
    attr.test.prog_fd = fd;
    attr.test.data_in = (uintptr_t)packet;
    attr.test.data_size_in = sizeof packet;
    attr.test.repeat = 1000;
    for (clock_t end = clock() + milliseconds * (CLOCKS_PER_SEC / 1000); clock() < end;)
        call(BPF_PROG_TEST_RUN, &attr);
}

static void run_classic(long milliseconds)
{
    static struct sock_filter code[LENGTH / 2];
    for (int i = 0; i < LENGTH / 2 - 1; i++)
        code[i] = (struct sock_filter)BPF_STMT(BPF_ALU | BPF_MUL | BPF_K, 3);
    code[LENGTH / 2 - 1].code = BPF_RET | BPF_K;
    struct sock_fprog filter = { LENGTH / 2, code };
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_DGRAM, 0, ends) ||
        setsockopt(ends[1], SOL_SOCKET, SO_ATTACH_FILTER, &filter, sizeof filter))
        err(1, "socket");
    prctl(PR_SET_NAME, "classic");
    for (clock_t end = clock() + milliseconds * (CLOCKS_PER_SEC / 1000); clock() < end;)
        send(ends[0], "", 1, 0);
}

int main(int argc, char **argv)
{
    for (int i = 2; i < argc; i++) {
        if (strcmp(argv[i], "classic") == 0) {
            run_classic(atol(argv[1]));
            continue;
        }
        int fd = load(argv[i]);
        if (i == 2)
            getchar();
        prctl(PR_SET_NAME, argv[i]);
        run(fd, atol(argv[1]));
        close(fd);
        usleep(150000); // The kernel frees it after a grace period.
    }
    return 0;
}
