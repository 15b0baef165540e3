#include "host/ledger/blame.h"

#include "host/recording/tally.h"

// A period stores about this many culprits by name, shared evenly between its victims. On a full
// host most pairs have a single sample, which says little and would make up most of the file.
enum {
    NAMED_CULPRITS = 2048,
    LEAST_PER_VICTIM = 2,
    MOST_PER_VICTIM = 64,
};

// A row of the Tally: the weight of a victim's samples with one cause and culprit.
typedef struct {
    RowId victim;
    int64_t role;  // a ThreadRole
    int64_t cause; // a Cause, or WHOLE_WAIT
    RowId culprit;
    int64_t weight_ns;
} Weight;

G_STATIC_ASSERT(sizeof(Weight) == sizeof(BlameRow));

// The row with a victim's exact wait, which sorts before its samples.
#define WHOLE_WAIT (-1)

// What is left to divide.
typedef struct {
    int64_t wait_ns;
    int64_t weight_ns;
} Rest;

struct Blame {
    Writer *writer;
    Tally *weights;
    NameId causes[CAUSE_UNATTRIBUTED];
    NameId roles[ROLE_VHOST + 1];
};

Blame *blame_new(Writer *writer)
{
    static const char *const causes[] = { "neighbour", "self", "host", "wakeup", "forced-idle" };
    Blame *blame = g_new0(Blame, 1);
    blame->writer = writer;
    blame->weights = tally_new(series_get(SERIES_BLAME));
    for (size_t i = 0; i < G_N_ELEMENTS(causes); i++)
        blame->causes[i] = writer_name(writer, causes[i]);
    for (size_t i = 0; i < G_N_ELEMENTS(blame->roles); i++)
        blame->roles[i] = writer_name(writer, thread_role_name(i));
    return blame;
}

void blame_free(Blame *blame)
{
    tally_free(blame->weights);
    g_free(blame);
}

void blame_add_wait(Blame *blame, const Owner *victim, int64_t wait_ns)
{
    if (wait_ns)
        tally_add(blame->weights,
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
    tally_add(blame->weights,
              (int64_t[]){ victim->tenant, victim->role, cause, culprit, weight_ns });
}

static int by_falling_weight(const void *left, const void *right)
{
    const Weight *a = left, *b = right;
    return (b->weight_ns > a->weight_ns) - (b->weight_ns < a->weight_ns);
}

// Takes a weight's part out of what is left of the wait, so that rounding loses nothing.
static int64_t take_part(Rest *rest, int64_t weight_ns)
{
    if (!weight_ns)
        return 0;
    int64_t part_ns = (int64_t)((__int128)rest->wait_ns * weight_ns / rest->weight_ns);
    rest->wait_ns -= part_ns;
    rest->weight_ns -= weight_ns;
    return part_ns;
}

static void add_row(Blame *blame, const Weight *of, Cause cause, RowId culprit, int64_t wait_ns)
{
    if (wait_ns && cause != CAUSE_UNATTRIBUTED)
        writer_add(blame->writer, &(BlameRow){ of->victim, blame->roles[of->role],
                                               blame->causes[cause], culprit, wait_ns });
}

// WHOLE is followed by COUNT weights.
static void flush_victim(Blame *blame, Weight *whole, size_t count, unsigned named_count)
{
    Weight *weights = whole + 1;
    Rest rest = { .wait_ns = whole->weight_ns };
    for (size_t i = 0; i < count; i++)
        rest.weight_ns += weights[i].weight_ns;
    qsort(weights, count, sizeof *weights, by_falling_weight);

    int64_t folded_ns[CAUSE_UNATTRIBUTED + 1] = { 0 };
    for (const Weight *each = weights; each < weights + count; each++) {
        int64_t part_ns = take_part(&rest, each->weight_ns);
        if (each->culprit && named_count) {
            add_row(blame, whole, each->cause, each->culprit, part_ns);
            named_count--;
        } else {
            folded_ns[each->cause] += part_ns;
        }
    }
    for (Cause cause = 0; cause < CAUSE_UNATTRIBUTED; cause++)
        add_row(blame, whole, cause, 0, folded_ns[cause]);
}

void blame_flush(Blame *blame)
{
    tally_sort(blame->weights);
    size_t count = tally_count(blame->weights), victims = 0;
    g_autofree Weight *weights = g_memdup2(tally_row(blame->weights, 0), count * sizeof(Weight));
    tally_clear(blame->weights);
    for (size_t i = 0; i < count; i++)
        victims += weights[i].cause == WHOLE_WAIT;

    unsigned named_count =
        CLAMP(NAMED_CULPRITS / MAX(victims, 1), LEAST_PER_VICTIM, MOST_PER_VICTIM);
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && weights[end].victim == weights[first].victim &&
               weights[end].role == weights[first].role)
            end++;
        if (weights[first].cause == WHOLE_WAIT)
            flush_victim(blame, &weights[first], end - first - 1, named_count);
    }
}
