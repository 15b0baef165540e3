#include "host/collect/ledger/blame.h"

// A period stores about this many culprits by name, shared evenly between its victims. On a full
// host most pairs have a single sample, which says little and would make up most of the file.
enum {
    NAMED_CULPRITS = 2048,
    LEAST_PER_VICTIM = 2,
    MOST_PER_VICTIM = 64,
};

typedef struct {
    RowId culprit;
    Cause cause;
    int64_t weight_ns;
} Share;

typedef struct {
    int64_t key;
    Owner owner;
    int64_t wait_ns;
    int64_t weight_ns;
    GArray *shares;
    unsigned merged_count; // of shares, when they were last merged
} Victim;

struct Blame {
    Writer *writer;
    GHashTable *victims;
    NameId causes[CAUSE_UNATTRIBUTED];
    NameId roles[ROLE_VHOST + 1];
};

static void victim_free(void *data)
{
    Victim *victim = data;
    g_array_unref(victim->shares);
    g_free(victim);
}

Blame *blame_new(Writer *writer)
{
    static const char *const causes[] = { "neighbour", "self", "host", "wakeup" };
    Blame *blame = g_new0(Blame, 1);
    blame->writer = writer;
    blame->victims = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, victim_free);
    for (size_t i = 0; i < G_N_ELEMENTS(causes); i++)
        blame->causes[i] = writer_name(writer, causes[i]);
    for (size_t i = 0; i < G_N_ELEMENTS(blame->roles); i++)
        blame->roles[i] = writer_name(writer, thread_role_name(i));
    return blame;
}

void blame_free(Blame *blame)
{
    g_hash_table_unref(blame->victims);
    g_free(blame);
}

static Victim *find_victim(Blame *blame, const Owner *owner)
{
    int64_t key = owner->tenant * (int64_t)G_N_ELEMENTS(blame->roles) + owner->role;
    Victim *victim = g_hash_table_lookup(blame->victims, &key);
    if (victim)
        return victim;
    victim = g_new(Victim, 1);
    *victim = (Victim){ key, *owner, .shares = g_array_new(false, false, sizeof(Share)) };
    g_hash_table_add(blame->victims, victim);
    return victim;
}

void blame_add_wait(Blame *blame, const Owner *victim, int64_t wait_ns)
{
    if (wait_ns)
        find_victim(blame, victim)->wait_ns += wait_ns;
}

Cause blame_cause(const Owner *victim, const Owner *culprit)
{
    if (culprit->tenant == victim->tenant)
        return CAUSE_SELF;
    bool is_guest = culprit->kind == TENANT_VM || culprit->kind == TENANT_CONTAINER;
    return is_guest ? CAUSE_NEIGHBOUR : CAUSE_HOST;
}

static int compare_numbers(int64_t a, int64_t b)
{
    return (a > b) - (a < b);
}

static int by_culprit(const void *left, const void *right)
{
    const Share *a = left, *b = right;
    return compare_numbers(a->culprit, b->culprit) ?: compare_numbers(a->cause, b->cause);
}

static int by_falling_weight(const void *left, const void *right)
{
    const Share *a = left, *b = right;
    return compare_numbers(b->weight_ns, a->weight_ns);
}

static void merge_shares(Victim *victim)
{
    g_array_sort(victim->shares, by_culprit);
    Share *shares = (Share *)victim->shares->data;
    unsigned count = 0;
    for (unsigned i = 0; i < victim->shares->len; i++) {
        if (count && by_culprit(&shares[count - 1], &shares[i]) == 0)
            shares[count - 1].weight_ns += shares[i].weight_ns;
        else
            shares[count++] = shares[i];
    }
    g_array_set_size(victim->shares, count);
    victim->merged_count = count;
}

void blame_add_sample(Blame *blame, const Owner *owner, Cause cause, RowId culprit,
                      int64_t weight_ns)
{
    Victim *victim = find_victim(blame, owner);
    victim->weight_ns += weight_ns;
    Share share = { culprit, cause, weight_ns };
    g_array_append_val(victim->shares, share);
    if (victim->shares->len > 2 * victim->merged_count + 32)
        merge_shares(victim);
}

// Takes a share's part out of what is left of the wait, so that rounding loses nothing.
static int64_t take_part(Victim *victim, int64_t weight_ns)
{
    if (!weight_ns)
        return 0;
    int64_t part_ns = (int64_t)((__int128)victim->wait_ns * weight_ns / victim->weight_ns);
    victim->wait_ns -= part_ns;
    victim->weight_ns -= weight_ns;
    return part_ns;
}

static void add_row(Blame *blame, const Victim *victim, Cause cause, RowId culprit, int64_t wait_ns)
{
    if (wait_ns && cause != CAUSE_UNATTRIBUTED)
        writer_add(blame->writer,
                   &(BlameRow){ victim->owner.tenant, blame->roles[victim->owner.role],
                                blame->causes[cause], culprit, wait_ns });
}

static void flush_victim(Blame *blame, Victim *victim, unsigned named_count)
{
    merge_shares(victim);
    g_array_sort(victim->shares, by_falling_weight);
    int64_t folded_ns[CAUSE_UNATTRIBUTED + 1] = { 0 };
    for (unsigned i = 0; i < victim->shares->len; i++) {
        const Share *share = &g_array_index(victim->shares, Share, i);
        int64_t part_ns = take_part(victim, share->weight_ns);
        if (share->culprit && named_count) {
            add_row(blame, victim, share->cause, share->culprit, part_ns);
            named_count--;
        } else {
            folded_ns[share->cause] += part_ns;
        }
    }
    for (Cause cause = 0; cause < CAUSE_UNATTRIBUTED; cause++)
        add_row(blame, victim, cause, 0, folded_ns[cause]);
}

void blame_flush(Blame *blame)
{
    unsigned fair_count = NAMED_CULPRITS / MAX(g_hash_table_size(blame->victims), 1);
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, blame->victims);
    for (void *victim; g_hash_table_iter_next(&iterator, &victim, NULL);)
        flush_victim(blame, victim, CLAMP(fair_count, LEAST_PER_VICTIM, MOST_PER_VICTIM));
    g_hash_table_remove_all(blame->victims);
}
