#include "symbols/memo.h"

enum {
    MAX_BYTES = 4 << 20,
    ENTRY_BYTES = 256, // beside the reply's own
};

struct Memo {
    GHashTable *replies;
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
    memo->replies =
        g_hash_table_new_full(hash_key, is_same_key, g_free, (GDestroyNotify)g_variant_unref);
    return memo;
}

void memo_free(Memo *memo)
{
    g_hash_table_unref(memo->replies);
    g_free(memo);
}

GVariant *memo_find(const Memo *memo, const MemoKey *key)
{
    GVariant *reply = memo ? g_hash_table_lookup(memo->replies, key) : NULL;
    return reply ? g_variant_ref(reply) : NULL;
}

void memo_add(Memo *memo, const MemoKey *key, GVariant *reply)
{
    size_t size = g_variant_get_size(reply);
    if (size > MAX_BYTES)
        return;
    if (memo->bytes + size > MAX_BYTES) {
        g_hash_table_remove_all(memo->replies);
        memo->bytes = 0;
    }
    memo->bytes += ENTRY_BYTES + size;
    g_hash_table_insert(memo->replies, g_memdup2(key, sizeof *key), g_variant_ref(reply));
}
