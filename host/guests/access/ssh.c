#include "host/guests/access/ssh.h"

#include "base/child.h"
#include "host/recording/error.h"
#include "mapping/kernel_file.h"
#include "mapping/process.h"

#include <glib-unix.h>
#include <grp.h>
#include <pwd.h>
#include <unistd.h>

enum {
    MAX_GROUPS = 256,
    MAX_ANCESTORS = 8
};

struct Ssh {
    pid_t pid;
    int said_fd; // its standard error, which the pipe's size bounds
    char *destination;
};

// sudo takes the agent's socket out of our environment, but it was started with it.
static char *find_agent(void)
{
    ThreadIds ids = { .parent_pid = getppid() };
    for (int depth = 0; ids.parent_pid > 1 && depth < MAX_ANCESTORS; depth++) {
        size_t size = 0;
        g_autofree char *text = kernel_file_read(&size, "/proc/%d/environ", ids.parent_pid);
        const char *agent = text ? kernel_strings_find(text, size, "SSH_AUTH_SOCK=") : NULL;
        if (agent || !thread_read_ids("/proc", ids.parent_pid, &ids))
            return g_strdup(agent);
    }
    return NULL;
}

// False where we were not started by sudo.
static bool take_on_sudo_user(ChildUser *user, char ***environment)
{
    const char *name = geteuid() == 0 ? g_getenv("SUDO_USER") : NULL;
    g_autofree struct passwd *entry = name ? g_unix_get_passwd_entry(name, NULL) : NULL;
    if (!entry)
        return false;
    user->uid = entry->pw_uid;
    user->gid = entry->pw_gid;
    user->group_count = MAX_GROUPS;
    if (getgrouplist(name, user->gid, user->groups, &user->group_count) < 0)
        user->group_count = MAX_GROUPS;

    *environment = g_environ_setenv(*environment, "HOME", entry->pw_dir, true);
    *environment = g_environ_setenv(*environment, "USER", name, true);
    *environment = g_environ_setenv(*environment, "LOGNAME", name, true);
    g_autofree char *agent = find_agent();
    if (agent)
        *environment = g_environ_setenv(*environment, "SSH_AUTH_SOCK", agent, false);
    return true;
}

static char **command_line(const GuestLogin *login, const char *command)
{
    g_autoptr(GStrvBuilder) words = g_strv_builder_new();
    g_strv_builder_add_many(words, "ssh", "-Tax", "-oBatchMode=yes", "-oClearAllForwardings=yes",
                            "-oControlMaster=no", "-oPermitLocalCommand=no", "-oRemoteCommand=none",
                            "-oLogLevel=ERROR", "-l", login->user, NULL);
    g_autofree char *port = g_strdup_printf("-p%u", login->port);
    if (login->port)
        g_strv_builder_add(words, port);
    if (!command)
        g_strv_builder_add(words, "-s");
    g_strv_builder_add_many(words, "--", login->host, command ?: "sftp", NULL);
    return g_strv_builder_end(words);
}

Ssh *ssh_start(const GuestLogin *login, const char *command, int input_fd, int output_fd,
               GError **error)
{
    int said[2];
    if (!g_unix_open_pipe(said, FD_CLOEXEC, error))
        return NULL;
    g_autoptr(Ssh) ssh = g_new0(Ssh, 1);
    ssh->said_fd = said[0];
    ssh->destination = login->port
                           ? g_strdup_printf("-p %u %s@%s", login->port, login->user, login->host)
                           : g_strdup_printf("%s@%s", login->user, login->host);
    g_unix_set_fd_nonblocking(ssh->said_fd, true, NULL);

    // The ssh of a jump host gets none of our options, and has only this to keep it from asking.
    g_auto(GStrv) environment =
        g_environ_setenv(g_get_environ(), "SSH_ASKPASS_REQUIRE", "never", true);
    ChildUser user = { .groups = (gid_t[MAX_GROUPS]){ 0 } };
    bool is_sudo = take_on_sudo_user(&user, &environment);
    g_auto(GStrv) argv = command_line(login, command);
    ChildCommand child = { (const char *const *)argv,
                           .environment = environment,
                           .user = is_sudo ? &user : NULL,
                           input_fd,
                           output_fd,
                           said[1] };
    ssh->pid = child_start(&child, error);
    close(said[1]);
    return ssh->pid > 0 ? g_steal_pointer(&ssh) : NULL;
}

void ssh_free(Ssh *ssh)
{
    if (!ssh)
        return;
    child_end(ssh->pid);
    close(ssh->said_fd);
    g_free(ssh->destination);
    g_free(ssh);
}

GError *ssh_explain(Ssh *ssh)
{
    static const struct {
        const char *words;
        const char *cause;
    } refusals[] = {
        { "IDENTIFICATION HAS CHANGED", "its host key has changed" },
        { "Host key verification failed", "its host key is not known" },
        { "Permission denied", "permission denied: it takes none of your keys" },
        { "Too many authentication failures", "it takes none of your keys" },
        { "subsystem request failed", "it has no SFTP server" },
    };
    char said[8192];
    ssize_t size = read(ssh->said_fd, said, sizeof said - 1);
    said[MAX(size, 0)] = '\0';
    if (!*g_strstrip(said))
        return NULL;

    const char *newline = strrchr(said, '\n');
    const char *cause = newline ? newline + 1 : said;
    int code = GUEST_ERROR_LOST;
    for (size_t i = 0; i < G_N_ELEMENTS(refusals) && code == GUEST_ERROR_LOST; i++) {
        if (strstr(said, refusals[i].words)) {
            cause = refusals[i].cause;
            code = GUEST_ERROR_REFUSED;
        }
    }
    return g_error_new(GUEST_ERROR, code,
                       "cannot log in: %.200s" HINT
                       "`ssh %s` must work without a question, as the user behind sudo",
                       cause, ssh->destination);
}
