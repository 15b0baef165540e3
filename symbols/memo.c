#include "symbols/memo.h"

enum {
    MAX_BYTES = 4 << 20,
    OVERHEAD_BYTES = 40, // of an entry, in the table and the allocator
};

typedef struct {
    MemoKey key;
    size_t size;
    char reply[];
} Entry;

struct Memo {
    GHashTable *entries; // as a set
    size_t bytes;
};

bool memo_key_init(MemoKey *key, RequestKind kind, const int *fds, size_t fd_count)
{
    *key = (MemoKey){ .kind = kind };
    g_assert(fd_count <= G_N_ELEMENTS(key->files));
    for (size_t i = 0; i < fd_count; i++) {
        // A file server makes up its files' identities.
        if (!file_is_local(fds[i]))
            return false;
        key->files[i] = file_identity_of(fds[i]);
    }
    return true;
}

static guint hash_key(const void *data)
{
    const MemoKey *key = data;
    return file_identity_hash(&key->files[0]) * 31 + (guint)key->detail;
}

static gboolean is_same_key(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(MemoKey)) == 0;
}

Memo *memo_new(void)
{
    Memo *memo = g_new0(Memo, 1);
    memo->entries = g_hash_table_new_full(hash_key, is_same_key, g_free, NULL);
    return memo;
}

void memo_free(Memo *memo)
{
    g_hash_table_unref(memo->entries);
    g_free(memo);
}

bool memo_find(const Memo *memo, const MemoKey *key, ReplyBytes *reply)
{
    const Entry *entry = memo ? g_hash_table_lookup(memo->entries, key) : NULL;
    if (entry)
        *reply = (ReplyBytes){ entry->reply, entry->size };
    return entry;
}

void memo_add(Memo *memo, const MemoKey *key, ReplyBytes reply)
{
    size_t bytes = OVERHEAD_BYTES + sizeof(Entry) + reply.size;
    if (bytes > MAX_BYTES)
        return;
    if (memo->bytes + bytes > MAX_BYTES) {
        g_hash_table_remove_all(memo->entries);
        memo->bytes = 0;
    }
    memo->bytes += bytes;
    Entry *entry = g_malloc(sizeof *entry + reply.size);
    *entry = (Entry){ *key, reply.size };
    if (reply.size)
        memcpy(entry->reply, reply.data, reply.size);
    g_hash_table_add(memo->entries, entry);
}
