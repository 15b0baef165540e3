#include "host/guests/access/sshfs.h"

#include "base/child.h"
#include "host/recording/error.h"
#include "mapping/kernel_file.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

struct Sshfs {
    Ssh *ssh;
    pid_t pid;
    int root_fd;
};

static int mount_detached(int device)
{
    g_autofree char *fd = g_strdup_printf("%d", device);
    g_autofree char *gid = g_strdup_printf("%u", getgid());
    return kernel_mount_detached("fuse", (const char *[]){ "fd", fd, "rootmode", "40000", "user_id",
                                                           "0", "group_id", gid, NULL });
}

static pid_t start_server(int device, int *channel, GError **error)
{
    // Files of /proc claim to be empty, so no cache may stand in the way, and a read ahead of where
    // one left off makes the guest start it again. The guest follows its own symlinks, those of
    // /proc too.
    static const char *const argv[] = {
        "sshfs",
        "guest:/",
        "/dev/fd/3",
        "-f",
        "-opassive,direct_io,no_readahead,follow_symlinks,dir_cache=no",
        "-oentry_timeout=30,attr_timeout=30",
        NULL,
    };
    G_STATIC_ASSERT(CHILD_EXTRA_FD == 3);
    const ChildUser nobody = { .uid = NOBODY, .gid = NOBODY };
    ChildCommand command = { argv, .environment = (char *[]){ NULL }, .user = &nobody,
                             .extra_fd = device, .answers_on_output = true };
    return child_start_with_socket(command, SOCK_STREAM, channel, error);
}

static bool start_children(Sshfs *sshfs, const GuestLogin *login, int device, GError **error)
{
    g_autoptr(GError) fault = NULL;
    int channel;
    sshfs->pid = start_server(device, &channel, &fault);
    if (!fault) {
        sshfs->ssh = ssh_start(login, NULL, channel, channel, &fault);
        close(channel);
    }
    if (fault)
        g_set_error(error, GUEST_ERROR, GUEST_ERROR_REFUSED,
                    "%s" HINT "--guest-ssh needs the packages sshfs and openssh-client",
                    fault->message);
    return !fault;
}

Sshfs *sshfs_start(const GuestLogin *login, GError **error)
{
    g_autoptr(Sshfs) sshfs = g_new0(Sshfs, 1);
    int device = open("/dev/fuse", O_RDWR | O_CLOEXEC);
    sshfs->root_fd = device < 0 ? -1 : mount_detached(device);
    if (sshfs->root_fd < 0)
        g_set_error(error, GUEST_ERROR, GUEST_ERROR_REFUSED,
                    "cannot mount its root with FUSE: %s" HINT "%s", g_strerror(errno),
                    geteuid() == 0 ? "try `modprobe fuse`"
                                   : "use sudo, or mount it yourself and give --guest-root");
    bool is_started = sshfs->root_fd >= 0 && start_children(sshfs, login, device, error);
    // With the device in the server's hands alone, its end fails every request that still waits.
    if (device >= 0)
        close(device);
    return is_started ? g_steal_pointer(&sshfs) : NULL;
}

void sshfs_free(Sshfs *sshfs)
{
    if (!sshfs)
        return;
    child_end(sshfs->pid);
    ssh_free(sshfs->ssh);
    if (sshfs->root_fd >= 0)
        close(sshfs->root_fd);
    g_free(sshfs);
}

int sshfs_root_fd(const Sshfs *sshfs)
{
    return sshfs->root_fd;
}

GError *sshfs_explain(Sshfs *sshfs)
{
    return ssh_explain(sshfs->ssh);
}
