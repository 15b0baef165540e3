#include "mapping/process.h"

#include "mapping/kernel_file.h"

#include "base/clock.h"
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    MAX_PASSWD_BYTES = 4 << 20,
    MAX_PASSWD_FIELD_BYTES = 255,
    PASSWD_UID = 2,
    PF_KTHREAD = 0x00200000,
};

// The fields of /proc/PID/stat, as proc(5) numbers them.
enum {
    STAT_STATE = 3,
    STAT_FLAGS = 9,
    STAT_USER_TIME = 14,
    STAT_SYSTEM_TIME = 15,
    STAT_THREADS = 20,
    STAT_START_TIME = 22,
    STAT_GUEST_TIME = 43,
};

static uint64_t tick_ns(void)
{
    return NS_PER_S / (uint64_t)sysconf(_SC_CLK_TCK);
}

bool start_times_match(uint64_t a_ns, uint64_t b_ns)
{
    return a_ns / tick_ns() == b_ns / tick_ns();
}

int64_t process_age_ns(uint64_t start_ns)
{
    return clock_now_ns(CLOCK_BOOTTIME) - (int64_t)start_ns;
}

// The number at POSITION, from 0, on a line of a status file; or its last one, if there are fewer.
static int64_t status_number(const char *status, const char *key, int position, int64_t fallback)
{
    int64_t number = fallback;
    const char *next = kernel_text_find(status, key);
    for (int i = 0; next && i <= position && g_ascii_isdigit(*next); i++) {
        char *end = NULL;
        number = g_ascii_strtoll(next, &end, 10);
        next = end + strspn(end, " \t");
    }
    return number;
}

bool thread_read_ids(const char *proc, pid_t host_tid, ThreadIds *ids)
{
    g_autofree char *status = kernel_file_read(NULL, "%s/%d/status", proc, host_tid);
    if (!status)
        return false;
    ids->host_tid = host_tid;
    ids->host_pid = (pid_t)status_number(status, "Tgid", 0, 0);
    ids->pid = (pid_t)status_number(status, "NStgid", INT_MAX, ids->host_pid);
    ids->tid = (pid_t)status_number(status, "NSpid", INT_MAX, host_tid);
    ids->host_uid = (uid_t)status_number(status, "Uid", 1, -1);
    ids->parent_pid = (pid_t)status_number(status, "PPid", 0, 0);
    return ids->host_pid > 0;
}

bool thread_read_stat(const char *proc, pid_t host_tid, ThreadStat *stat)
{
    // Outside task/, the kernel would sum the figures of all the process's threads.
    char text[1024];
    if (!kernel_file_peek(text, sizeof text, "%s/%d/task/%d/stat", proc, host_tid, host_tid))
        return false;
    // The name may hold spaces and brackets.
    const char *name = strchr(text, '(');
    char *rest = strrchr(text, ')');
    if (!name || !rest || rest < name || rest[1] != ' ' || !rest[2])
        return false;
    *rest = '\0';
    *stat = (ThreadStat){ .state = rest[2] };
    g_strlcpy(stat->name, name + 1, sizeof stat->name);

    uint64_t fields[STAT_GUEST_TIME + 1] = { 0 };
    rest += 3;
    for (int i = STAT_STATE + 1; i <= STAT_GUEST_TIME; i++)
        fields[i] = g_ascii_strtoull(rest, &rest, 10);
    stat->is_kernel_thread = fields[STAT_FLAGS] & PF_KTHREAD;
    stat->thread_count = (int)fields[STAT_THREADS];
    stat->start_ns = fields[STAT_START_TIME] * tick_ns();
    stat->has_run_guest = fields[STAT_GUEST_TIME] > 0;
    stat->runs_mostly_user_code = fields[STAT_USER_TIME] > fields[STAT_SYSTEM_TIME];
    return true;
}

// The file is "16 0xc 0xae80 ...", or "running".
bool thread_read_system_call(const char *proc, pid_t host_tid, SystemCall *call)
{
    char text[256], *next = text;
    if (!kernel_file_peek(text, sizeof text, "%s/%d/task/%d/syscall", proc, host_tid, host_tid))
        return false;
    call->number = g_ascii_strtoll(text, &next, 10);
    if (next == text)
        return false;
    for (size_t i = 0; i < G_N_ELEMENTS(call->arguments); i++)
        call->arguments[i] = g_ascii_strtoull(next, &next, 16);
    return true;
}

// glibc and Rust both wait for a lock while its word is 2. From 2.41 that of glibc's conditions may
// be 2 as well, but only they name a clock.
bool system_call_awaits_condition(const SystemCall *call)
{
    enum {
        CONTENDED = 2
    };
    int operation = (int)call->arguments[1] & FUTEX_CMD_MASK;
    bool is_for_lock =
        (uint32_t)call->arguments[2] == CONTENDED && !(call->arguments[1] & FUTEX_CLOCK_REALTIME);
    bool has_timeout = call->arguments[3];
    return call->number == SYS_futex && !has_timeout && !is_for_lock &&
           (operation == FUTEX_WAIT || operation == FUTEX_WAIT_BITSET);
}

GArray *process_list_threads(const char *proc, pid_t host_pid)
{
    return kernel_directory_ids("%s/%d/task", proc, host_pid);
}

// Each line of a uid_map is a range: its start inside, its start outside, and its length.
static bool map_uid_inward(char *uid_map, uid_t host_uid, uid_t *uid)
{
    for (char *next = uid_map;;) {
        uint64_t inside = g_ascii_strtoull(next, &next, 10);
        uint64_t outside = g_ascii_strtoull(next, &next, 10);
        uint64_t length = g_ascii_strtoull(next, &next, 10);
        if (length == 0)
            return false;
        if (host_uid >= outside && host_uid - outside < length) {
            *uid = (uid_t)(inside + host_uid - outside);
            return true;
        }
    }
}

static char *take_field(const char *line, size_t length, int position)
{
    const char *end = line + length;
    for (; line && position > 0; position--) {
        line = memchr(line, ':', (size_t)(end - line));
        line = line ? line + 1 : NULL;
    }
    if (!line)
        return NULL;
    size_t size = strcspn(line, ":\r\n");
    return size > 0 && size <= MAX_PASSWD_FIELD_BYTES ? g_strndup(line, size) : NULL;
}

char *passwd_find(const char *text, uid_t uid, PasswdField field)
{
    for (const char *line = text; *line;) {
        size_t length = strcspn(line, "\n");
        g_autofree char *number = *line == '#' ? NULL : take_field(line, length, PASSWD_UID);
        if (number && g_ascii_string_to_unsigned(number, 10, uid, uid, NULL, NULL))
            return take_field(line, length, (int)field);
        line += length + (line[length] == '\n');
    }
    return NULL;
}

char *root_find_user(const Root *root, uid_t uid, PasswdField field)
{
    g_autofree char *text = root_read(root, "etc/passwd", MAX_PASSWD_BYTES, NULL, NULL);
    return text ? passwd_find(text, uid, field) : NULL;
}

char *thread_read_user(const char *proc, const ThreadIds *ids)
{
    uid_t uid = ids->host_uid;
    g_autofree char *uid_map = kernel_file_read(NULL, "%s/%d/uid_map", proc, ids->host_tid);
    if (!uid_map || !map_uid_inward(uid_map, ids->host_uid, &uid))
        return NULL;

    g_autofree char *directory = g_strdup_printf("%s/%d/root", proc, ids->host_tid);
    g_autoptr(Root) root = root_new_confined(directory, NULL);
    char *name = root ? root_find_user(root, uid, PASSWD_NAME) : NULL;
    return name ? name : g_strdup_printf("%u", uid);
}
