#include "symbols/memo.h"

enum {
    MAX_BYTES = 4 << 20,
    ENTRY_BYTES = 256, // beside the answer's own
};

struct Memo {
    GHashTable *answers;
    size_t bytes;
};

bool question_init(Question *question, RequestKind kind, const int *fds, size_t fd_count)
{
    *question = (Question){ .kind = kind };
    g_assert(fd_count <= G_N_ELEMENTS(question->files));
    for (size_t i = 0; i < fd_count; i++) {
        // A file server makes up its files' identities.
        if (!file_is_local(fds[i]))
            return false;
        question->files[i] = file_identity_of(fds[i]);
    }
    return true;
}

static guint hash_question(const void *data)
{
    const Question *question = data;
    return file_identity_hash(&question->files[0]) * 31 + (guint)question->detail;
}

static gboolean is_same_question(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(Question)) == 0;
}

Memo *memo_new(void)
{
    Memo *memo = g_new0(Memo, 1);
    memo->answers = g_hash_table_new_full(hash_question, is_same_question, g_free,
                                          (GDestroyNotify)g_variant_unref);
    return memo;
}

void memo_free(Memo *memo)
{
    g_hash_table_unref(memo->answers);
    g_free(memo);
}

GVariant *memo_find(const Memo *memo, const Question *question)
{
    GVariant *answer = memo ? g_hash_table_lookup(memo->answers, question) : NULL;
    return answer ? g_variant_ref(answer) : NULL;
}

void memo_add(Memo *memo, const Question *question, GVariant *answer)
{
    size_t size = g_variant_get_size(answer);
    if (size > MAX_BYTES)
        return;
    if (memo->bytes + size > MAX_BYTES) {
        g_hash_table_remove_all(memo->answers);
        memo->bytes = 0;
    }
    memo->bytes += ENTRY_BYTES + size;
    g_hash_table_insert(memo->answers, g_memdup2(question, sizeof *question),
                        g_variant_ref(answer));
}
