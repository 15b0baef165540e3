// Runs ssh as the user behind sudo, with that user's configuration, keys and agent. It checks host
// keys as that configuration says, forwards nothing, and fails where it would have to ask.
#pragma once

#include "host/guests/access/access_options.h"

enum {
    SSH_LOGIN_S = 30
};

typedef struct Ssh Ssh;

// Runs COMMAND in the guest, or its SFTP server if that is NULL. The descriptors stay the caller's,
// and the input may be 0 for none. See base/child.h for how long it lives.
Ssh *ssh_start(const GuestLogin *login, const char *command, int input_fd, int output_fd,
               GError **error);
void ssh_free(Ssh *ssh);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Ssh, ssh_free)

// Why the login failed, by what ssh has said; NULL if it has said nothing.
GError *ssh_explain(Ssh *ssh);
