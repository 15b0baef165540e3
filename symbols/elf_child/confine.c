#include "symbols/elf_child/confine.h"

#include "base/child.h"
#include "mapping/kernel_file.h"
#include "symbols/error.h"
#include "symbols/protocol.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <linux/audit.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <unistd.h>

enum {
    MAX_DESCRIPTORS = 256,
};

static const unsigned allowed_calls[] = {
    SYS_read,       SYS_pread64,      SYS_recvmsg,        SYS_sendmsg,
    SYS_sendto,     SYS_poll,         SYS_close,          SYS_dup,
    SYS_fstat,      SYS_newfstatat,   SYS_fstatfs,        SYS_mmap,
    SYS_munmap,     SYS_mremap,       SYS_mprotect,       SYS_madvise,
    SYS_brk,        SYS_futex,        SYS_setitimer,      SYS_clock_gettime,
    SYS_getrandom,  SYS_rt_sigreturn, SYS_rt_sigprocmask, SYS_restart_syscall,
    SYS_exit_group,
};

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define SKIP_IF(value, equal, unequal) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, equal, unequal)
#define ANSWER(action) BPF_STMT(BPF_RET | BPF_K, action)
#define ADD(...) (*next++ = (struct sock_filter)__VA_ARGS__)

// Other calls fail and do not kill, since libdw tries to open debug files by itself.
static bool filter_system_calls(void)
{
    struct sock_filter code[2 * G_N_ELEMENTS(allowed_calls) + 16];
    struct sock_filter *next = code;
    ADD(LOAD(arch));
    ADD(SKIP_IF(AUDIT_ARCH_X86_64, 1, 0));
    ADD(ANSWER(SECCOMP_RET_KILL_PROCESS));
    ADD(LOAD(nr));
    for (size_t i = 0; i < G_N_ELEMENTS(allowed_calls); i++) {
        ADD(SKIP_IF(allowed_calls[i], 0, 1));
        ADD(ANSWER(SECCOMP_RET_ALLOW));
    }
    // libelf checks each descriptor with F_GETFD. Other commands could send signals.
    ADD(SKIP_IF(SYS_fcntl, 0, 3));
    ADD(LOAD(args[1]));
    ADD(SKIP_IF(F_GETFD, 0, 1));
    ADD(ANSWER(SECCOMP_RET_ALLOW));
    ADD(ANSWER(SECCOMP_RET_ERRNO | EPERM));

    struct sock_fprog program = { (unsigned short)(next - code), code };
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
           prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0;
}

static bool set_limit(int resource, rlim_t value)
{
    struct rlimit limit;
    if (getrlimit(resource, &limit) != 0)
        return false;
    limit.rlim_cur = limit.rlim_max = MIN(limit.rlim_max, value);
    return setrlimit(resource, &limit) == 0;
}

// Sanitizers reserve terabytes before we start, so the limit is on what we add.
static rlim_t data_bytes(void)
{
    g_autofree char *status = kernel_file_read(NULL, "/proc/self/status");
    const char *kib = status ? kernel_text_find(status, "VmData") : NULL;
    return kib ? g_ascii_strtoull(kib, NULL, 10) << 10 : 0;
}

static bool drop_privileges(void)
{
    // In a user namespace these may fail, and root then stays root in name only.
    if (geteuid() == 0) {
        G_GNUC_UNUSED int result = setgroups(0, NULL) | setresgid(NOBODY, NOBODY, NOBODY);
        if (setresuid(NOBODY, NOBODY, NOBODY) != 0 && errno != EINVAL && errno != EPERM)
            return false;
    }
    struct __user_cap_header_struct header = { _LINUX_CAPABILITY_VERSION_3, 0 };
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = { 0 };
    return syscall(SYS_capset, &header, none) == 0 && prctl(PR_SET_DUMPABLE, 0) == 0;
}

bool confine_process(GError **error)
{
    // A change of user clears the death signal, so that comes later. If the parent has died by
    // then, the socket says so.
    if (chdir("/") == 0 && set_limit(RLIMIT_DATA, data_bytes() + ELF_CHILD_MEMORY_BYTES) &&
        set_limit(RLIMIT_CORE, 0) && set_limit(RLIMIT_NOFILE, MAX_DESCRIPTORS) &&
        drop_privileges() && prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && filter_system_calls())
        return true;
    g_set_error(error, SYMBOLS_ERROR, SYMBOLS_ERROR_FAILED,
                "cannot confine the process that reads ELF files: %s", g_strerror(errno));
    return false;
}

void confine_cpu_time(int seconds)
{
    setitimer(ITIMER_PROF, &(struct itimerval){ .it_value.tv_sec = seconds }, NULL);
}
