// What the child has said of files, kept so that tenants who run the same files cost one request.
// A reply serves only for the very files that gave it, so no tenant can speak for another's.
#pragma once

#include "symbols/file_identity.h"
#include "symbols/protocol.h"

typedef struct {
    FileIdentity files[3]; // all that the request brings; the rest are zero
    uint64_t kind;         // a RequestKind
    uint64_t detail;       // such as an offset
} MemoKey;

// False if the replies about these files must not be kept.
bool memo_key_init(MemoKey *key, RequestKind kind, const int *fds, size_t fd_count);

typedef struct Memo Memo;

Memo *memo_new(void);
void memo_free(Memo *memo);

// A new reference, or NULL. So may MEMO be.
GVariant *memo_find(const Memo *memo, const MemoKey *key);

// A full memo starts afresh.
void memo_add(Memo *memo, const MemoKey *key, GVariant *reply);
