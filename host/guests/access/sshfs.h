// Mounts a guest's root with sshfs, read-only.
//
// The mount is never attached to a directory. It stays in the anonymous mount namespace that
// fsmount() makes, which only a descriptor leads to, so it is gone when we are, however we end.
// sshfs is handed the FUSE device and ssh's pipes, so it needs no rights, and runs as nobody.
#pragma once

#include "host/guests/access/ssh.h"

typedef struct Sshfs Sshfs;

// It does not wait for the login: the first use of the mount does.
Sshfs *sshfs_start(const GuestLogin *login, GError **error);
void sshfs_free(Sshfs *sshfs);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Sshfs, sshfs_free)

int sshfs_root_fd(const Sshfs *sshfs);

// See ssh_explain().
GError *sshfs_explain(Sshfs *sshfs);
