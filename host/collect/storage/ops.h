// What a guest asks of a disk.
#pragma once

typedef enum {
    STORAGE_READ,
    STORAGE_WRITE,
    STORAGE_FLUSH,
} StorageOp;

static inline const char *storage_op_name(StorageOp op)
{
    return op == STORAGE_READ ? "read" : op == STORAGE_WRITE ? "write" : "flush";
}
