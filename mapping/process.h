// Who a thread is, on the host and in the eyes of its own tenant.
#pragma once

#include "mapping/root.h"

#include <stdbool.h>
#include <stdint.h>

enum {
    MAX_THREAD_NAME_BYTES = 64
};

typedef struct {
    pid_t host_pid;
    pid_t host_tid;
    pid_t pid; // in its innermost PID namespace
    pid_t tid;
    uid_t host_uid;   // the effective one
    pid_t parent_pid; // on the host
} ThreadIds;

// What /proc/PID/task/TID/stat says.
typedef struct {
    char name[MAX_THREAD_NAME_BYTES];
    char state;
    bool is_kernel_thread;
    bool has_run_guest;
    bool runs_mostly_user_code;
    int thread_count;  // of its process
    uint64_t start_ns; // on CLOCK_BOOTTIME, rounded down to a clock tick
} ThreadStat;

// The system call in which a thread is off the CPU.
typedef struct {
    int64_t number; // -1 if it is in none, as in a page fault
    uint64_t arguments[4];
} SystemCall;

// PROC is "/proc", or a tree like it. These fail, or give NULL, if the thread has gone.
bool thread_read_ids(const char *proc, pid_t host_tid, ThreadIds *ids);
bool thread_read_stat(const char *proc, pid_t host_tid, ThreadStat *stat);

// This also fails if the thread runs.
bool thread_read_system_call(const char *proc, pid_t host_tid, SystemCall *call);

// Whether it is a wait with no end on a condition variable, and not one for a lock.
bool system_call_awaits_condition(const SystemCall *call);

// The name of the thread's user in its own root's etc/passwd, else the number that it sees.
char *thread_read_user(const char *proc, const ThreadIds *ids);

// The host TIDs (pid_t) of a process's threads, in rising order. Never NULL.
GArray *process_list_threads(const char *proc, pid_t host_pid);

// Whether two start times are the same, to the clock tick.
bool start_times_match(uint64_t a_ns, uint64_t b_ns);

int64_t process_age_ns(uint64_t start_ns);

typedef enum {
    PASSWD_NAME = 0,
    PASSWD_HOME = 5,
} PasswdField;

// What the text of a passwd file says of UID, or NULL.
char *passwd_find(const char *text, uid_t uid, PasswdField field);

// The same for a root's etc/passwd. No name service is asked, since one could hang.
char *root_find_user(const Root *root, uid_t uid, PasswdField field);
