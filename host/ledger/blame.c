#include "host/ledger/blame.h"

#include "host/recording/tally.h"

// A period stores about this many culprits by name, shared evenly between its victims. On a full
// host most pairs have a single sample, which says little and would make up most of the file.
enum {
    NAMED_CULPRITS = 2048,
    LEAST_PER_VICTIM = 2,
    MOST_PER_VICTIM = 64,
};

// A row of the tally: the weight of a victim's samples with one cause and culprit.
typedef struct {
    RowId victim;
    int64_t role;  // a ThreadRole
    int64_t cause; // a Cause, or WHOLE_WAIT
    RowId culprit;
    int64_t weight_ns;
} Share;

G_STATIC_ASSERT(sizeof(Share) == sizeof(BlameRow));

// The row with a victim's exact wait, which sorts before its samples.
#define WHOLE_WAIT (-1)

// What is left to share out.
typedef struct {
    int64_t wait_ns;
    int64_t weight_ns;
} Rest;

struct Blame {
    Writer *writer;
    Tally *shares;
    NameId causes[CAUSE_UNATTRIBUTED];
    NameId roles[ROLE_VHOST + 1];
};

Blame *blame_new(Writer *writer)
{
    static const char *const causes[] = { "neighbour", "self", "host", "wakeup", "forced-idle" };
    Blame *blame = g_new0(Blame, 1);
    blame->writer = writer;
    blame->shares = tally_new(series_get(SERIES_BLAME));
    for (size_t i = 0; i < G_N_ELEMENTS(causes); i++)
        blame->causes[i] = writer_name(writer, causes[i]);
    for (size_t i = 0; i < G_N_ELEMENTS(blame->roles); i++)
        blame->roles[i] = writer_name(writer, thread_role_name(i));
    return blame;
}

void blame_free(Blame *blame)
{
    tally_free(blame->shares);
    g_free(blame);
}

void blame_add_wait(Blame *blame, const Owner *victim, int64_t wait_ns)
{
    if (wait_ns)
        tally_add(blame->shares,
                  (int64_t[]){ victim->tenant, victim->role, WHOLE_WAIT, 0, wait_ns });
}

Cause blame_cause(const Owner *victim, const Owner *culprit)
{
    if (culprit->tenant == victim->tenant)
        return CAUSE_SELF;
    bool is_guest = culprit->kind == TENANT_VM || culprit->kind == TENANT_CONTAINER;
    return is_guest ? CAUSE_NEIGHBOUR : CAUSE_HOST;
}

void blame_add_sample(Blame *blame, const Owner *victim, Cause cause, RowId culprit,
                      int64_t weight_ns)
{
    tally_add(blame->shares,
              (int64_t[]){ victim->tenant, victim->role, cause, culprit, weight_ns });
}

static int by_falling_weight(const void *left, const void *right)
{
    const Share *a = left, *b = right;
    return (b->weight_ns > a->weight_ns) - (b->weight_ns < a->weight_ns);
}

// Takes a share's part out of what is left of the wait, so that rounding loses nothing.
static int64_t take_part(Rest *rest, int64_t weight_ns)
{
    if (!weight_ns)
        return 0;
    int64_t part_ns = (int64_t)((__int128)rest->wait_ns * weight_ns / rest->weight_ns);
    rest->wait_ns -= part_ns;
    rest->weight_ns -= weight_ns;
    return part_ns;
}

static void add_row(Blame *blame, const Share *of, Cause cause, RowId culprit, int64_t wait_ns)
{
    if (wait_ns && cause != CAUSE_UNATTRIBUTED)
        writer_add(blame->writer, &(BlameRow){ of->victim, blame->roles[of->role],
                                               blame->causes[cause], culprit, wait_ns });
}

// WHOLE is followed by COUNT shares.
static void flush_victim(Blame *blame, Share *whole, size_t count, unsigned named_count)
{
    Share *shares = whole + 1;
    Rest rest = { .wait_ns = whole->weight_ns };
    for (size_t i = 0; i < count; i++)
        rest.weight_ns += shares[i].weight_ns;
    qsort(shares, count, sizeof *shares, by_falling_weight);

    int64_t folded_ns[CAUSE_UNATTRIBUTED + 1] = { 0 };
    for (const Share *share = shares; share < shares + count; share++) {
        int64_t part_ns = take_part(&rest, share->weight_ns);
        if (share->culprit && named_count) {
            add_row(blame, whole, share->cause, share->culprit, part_ns);
            named_count--;
        } else {
            folded_ns[share->cause] += part_ns;
        }
    }
    for (Cause cause = 0; cause < CAUSE_UNATTRIBUTED; cause++)
        add_row(blame, whole, cause, 0, folded_ns[cause]);
}

void blame_flush(Blame *blame)
{
    tally_sort(blame->shares);
    size_t count = tally_count(blame->shares), victims = 0;
    g_autofree Share *shares = g_memdup2(tally_row(blame->shares, 0), count * sizeof(Share));
    tally_clear(blame->shares);
    for (size_t i = 0; i < count; i++)
        victims += shares[i].cause == WHOLE_WAIT;

    unsigned named_count =
        CLAMP(NAMED_CULPRITS / MAX(victims, 1), LEAST_PER_VICTIM, MOST_PER_VICTIM);
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && shares[end].victim == shares[first].victim &&
               shares[end].role == shares[first].role)
            end++;
        if (shares[first].cause == WHOLE_WAIT)
            flush_victim(blame, &shares[first], end - first - 1, named_count);
    }
}
