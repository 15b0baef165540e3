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

// A reply's body, or a part of it. Someone else owns the bytes.
typedef struct {
    const char *data;
    size_t size;
} ReplyBytes;

static inline ReplyBytes reply_bytes(GVariant *reply)
{
    return (ReplyBytes){ g_variant_get_data(reply), g_variant_get_size(reply) };
}

typedef struct Memo Memo;

Memo *memo_new(void);
void memo_free(Memo *memo);

// The bytes last until the memo changes. MEMO may be NULL.
bool memo_find(const Memo *memo, const MemoKey *key, ReplyBytes *reply);

// A full memo starts afresh.
void memo_add(Memo *memo, const MemoKey *key, ReplyBytes reply);
