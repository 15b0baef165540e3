// What tells a guest's file from another that has, or had, the same path.
//
// It is read from the guest's inode when the file is sampled, and compared with what a root shows
// when it is named. So it has only what SFTP and a copy keep: no inode number, and whole seconds.
#pragma once

#include <stdint.h>

// What stands for the path of code that has no file.
#define GUEST_ANON "[anon]"
#define GUEST_VDSO "[vdso]"

typedef struct {
    int64_t size; // 0 if the stamp is unknown, since an empty file holds no code
    int64_t mtime_s;
} GuestStamp;
