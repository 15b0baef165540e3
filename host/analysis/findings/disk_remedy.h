// Commands that set or lift a limit on a tenant's I/O. As in remedy.h, each gives a line that is
// safe to paste into a shell, or NULL where none is sure to act on the right thing.
#pragma once

#include "host/analysis/findings/rule.h"

// These two take the finding's own tenant. A SETTING is as recorded: "riops=100".
char *disk_remedy_lift_iotune(const Finding *finding, const char *disk, const char *setting);
char *disk_remedy_lift_cgroup(Finding *finding, const char *cgroup, const char *device,
                              const char *setting);

// Caps the tenant in the case's column `rival` at SHARE of what it does on the case's `device`.
char *disk_remedy_cap_rival(Finding *finding, double share);
