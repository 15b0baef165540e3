#include "symbols/debuginfod.h"

#include "base/child.h"
#include "base/hint.h"

#include <dlfcn.h>
#include <elfutils/debuginfod.h>
#include <errno.h>
#include <linux/capability.h>
#include <poll.h>
#include <pwd.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

// In each period, servers get a part of the time. Naming waits meanwhile, and must never wait so
// long that it is given up.
enum {
    LIVE_PERIOD_SECONDS = 60,
    OFFLINE_PERIOD_SECONDS = 1800,
    ALLOWANCES_PER_PERIOD = 6,
    GRACE_MS = 3000, // for the library to stop by itself, which removes what it has of a file
};

// Tenants choose the build ids, so a day has these limits.
enum {
    MAX_ASKED_FILES = 4096,
    MAX_FETCHED_GIB = 4,
};

#define PROGRAM "executable"
#define DEBUG_FILE "debuginfo"

// The first three never change once naming has begun.
static struct {
    GString *urls;
    char *cache;
    int64_t period_us;

    GMutex lock; // is held throughout a fetch, so that no file is fetched twice
    int64_t period_end_us;
    int64_t spare_us;
    int64_t day_end_us;
    int64_t spare_bytes;
    GHashTable *asked; // the paths that are not to be asked for again today
    char *warning;     // atomic
} client;

// Under sudo, HOME may be the user's, where root must not write.
static char *find_cache(void)
{
    const char *chosen = g_getenv(DEBUGINFOD_CACHE_PATH_ENV_VAR);
    if (chosen && *chosen)
        return g_canonicalize_filename(chosen, NULL);
    const struct passwd *user = getpwuid(geteuid());
    return g_build_filename(user ? user->pw_dir : "/", ".cache/debuginfod_client", NULL);
}

void debuginfod_add_server(const char *url, bool is_live)
{
    if (!client.urls) {
        client.urls = g_string_new(NULL);
        client.cache = find_cache();
        client.asked = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    }
    g_string_append_printf(client.urls, "%s%s", client.urls->len ? " " : "", url);
    client.period_us =
        (is_live ? LIVE_PERIOD_SECONDS : OFFLINE_PERIOD_SECONDS) * G_TIME_SPAN_SECOND;
}

char *debuginfod_take_warning(void)
{
    return __atomic_exchange_n(&client.warning, NULL, __ATOMIC_ACQ_REL);
}

// The rest of the environment may name proxies and certificates.
static char **make_environment(void)
{
    g_auto(GStrv) names = g_listenv();
    char **environment = g_get_environ();
    for (char **name = names; *name; name++) {
        if (g_str_has_prefix(*name, "DEBUGINFOD_"))
            environment = g_environ_unsetenv(environment, *name);
    }
    g_autofree char *size = g_strdup_printf("%" G_GINT64_FORMAT, client.spare_bytes);
    g_autofree char *seconds = g_strdup_printf("%d", (int)MAX(client.spare_us / G_USEC_PER_SEC, 1));
    environment = g_environ_setenv(environment, DEBUGINFOD_MAXTIME_ENV_VAR, seconds, true);
    environment = g_environ_setenv(environment, DEBUGINFOD_MAXSIZE_ENV_VAR, size, true);
    environment = g_environ_setenv(environment, DEBUGINFOD_CACHE_PATH_ENV_VAR, client.cache, true);
    return g_environ_setenv(environment, DEBUGINFOD_URLS_ENV_VAR, client.urls->str, true);
}

// Returns 0, or an errno.
static int run_child(const char *build_id, const char *kind)
{
    g_auto(GStrv) environment = make_environment();
    ChildCommand command = { (const char *[]){ DEBUGINFOD_CHILD_NAME, build_id, kind, NULL },
                             .is_self = true, .environment = environment };
    struct pollfd socket = { .events = POLLIN };
    pid_t pid = child_start_with_socket(command, SOCK_STREAM, &socket.fd, NULL);
    if (pid < 0)
        return ECHILD;
    int fault = ETIME;
    if (TEMP_FAILURE_RETRY(poll(&socket, 1, (int)(client.spare_us / 1000) + GRACE_MS)) > 0 &&
        read(socket.fd, &fault, sizeof fault) != sizeof fault)
        fault = EPIPE;
    child_end(pid);
    close(socket.fd);
    return fault;
}

static const char *explain(int fault)
{
    switch (fault) {
    case ETIME:
        return "it takes too long" HINT "`virtprof symbolize --debuginfod` waits for five minutes, "
               "and goes on from what is in the cache";
    case EFBIG:
        return "the limit on a day's files is reached" HINT "give the rest with --debug-dir";
    case ELIBACC:
        return "libdebuginfod.so.1 cannot be loaded" HINT "install libdebuginfod1";
    case EACCES:
    case EROFS:
    case ENOSPC:
        return "the cache cannot be written" HINT "name another folder in DEBUGINFOD_CACHE_PATH";
    default:
        return g_strerror(fault);
    }
}

// No more is asked until the next period.
static void give_up(int fault)
{
    client.spare_us = 0;
    char *warning = g_strdup_printf("some files were not fetched from %s: %s", client.urls->str,
                                    explain(fault));
    g_free(__atomic_exchange_n(&client.warning, warning, __ATOMIC_ACQ_REL));
}

static void renew_limits(int64_t now_us)
{
    if (now_us >= client.period_end_us) {
        client.period_end_us = now_us + client.period_us;
        client.spare_us = client.period_us / ALLOWANCES_PER_PERIOD;
    }
    if (now_us >= client.day_end_us) {
        client.day_end_us = now_us + G_TIME_SPAN_DAY;
        client.spare_bytes = (int64_t)MAX_FETCHED_GIB << 30;
        g_hash_table_remove_all(client.asked);
    }
}

// The cache has an empty file for one that no server has.
static int64_t cached_bytes(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 ? status.st_size : 0;
}

static void fill_cache(const char *path, const char *build_id, const char *kind)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&client.lock);
    int64_t start_us = g_get_monotonic_time();
    renew_limits(start_us);
    if (!client.spare_us || g_hash_table_contains(client.asked, path))
        return;
    bool has_room = client.spare_bytes > 0 && g_hash_table_size(client.asked) < MAX_ASKED_FILES;
    int fault = has_room ? run_child(build_id, kind) : EFBIG;
    int64_t end_us = g_get_monotonic_time();
    int64_t allowance_us = client.period_us / ALLOWANCES_PER_PERIOD;
    client.spare_us = MAX(client.spare_us - (end_us - start_us), 1);
    client.spare_bytes -= cached_bytes(path);
    // Two allowances must not adjoin, nor may one large file take each of them.
    client.period_end_us = MAX(client.period_end_us, end_us + allowance_us);
    bool is_answered = !fault || fault == ENOENT;
    if (is_answered || end_us - start_us > allowance_us / 2)
        g_hash_table_add(client.asked, g_strdup(path));
    if (!is_answered)
        give_up(fault);
}

char *debuginfod_fetch(const char *build_id, bool needs_code)
{
    if (!client.urls)
        return NULL;
    const char *kind = needs_code ? PROGRAM : DEBUG_FILE;
    g_autofree char *path = g_build_filename(client.cache, build_id, kind, NULL);
    if (!cached_bytes(path))
        fill_cache(path, build_id, kind);
    return cached_bytes(path) ? g_steal_pointer(&path) : NULL;
}

// The child

#define FIND(function) ((__typeof__(&(function)))dlsym(library, #function))

// It keeps its user, who owns the cache, but no capability.
static int download(const char *build_id, const char *kind)
{
    struct __user_cap_header_struct header = { _LINUX_CAPABILITY_VERSION_3, 0 };
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = { 0 };
    if (syscall(SYS_capset, &header, none) != 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
        g_mkdir_with_parents(g_getenv(DEBUGINFOD_CACHE_PATH_ENV_VAR), 0700) != 0)
        return errno;
    void *library = dlopen(DEBUGINFOD_SONAME, RTLD_LAZY);
    debuginfod_client *session = library ? FIND(debuginfod_begin)() : NULL;
    if (!session)
        return ELIBACC;
    int fd = (g_str_equal(kind, PROGRAM) ? FIND(debuginfod_find_executable)
                                         : FIND(debuginfod_find_debuginfo))(
        session, (const unsigned char *)build_id, 0, NULL);
    return MAX(-fd, 0);
}

int debuginfod_child_main(char **argv)
{
    int fault = download(argv[1], argv[2]);
    return write(STDIN_FILENO, &fault, sizeof fault) != sizeof fault;
}
