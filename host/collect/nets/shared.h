// What the drops' BPF program and its loader share.
#pragma once

#include <linux/types.h>

typedef struct DropKey {
    __u32 ifindex;
    __u32 reason; // of the kernel's enum skb_drop_reason
} DropKey;
