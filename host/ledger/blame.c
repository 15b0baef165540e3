#include "host/ledger/blame.h"

#include "host/recording/tally.h"

// A period stores about this many culprits by name, shared evenly between its victims. On a full
// host most pairs have a single sample, which says little and would make up most of the file.
enum {
    NAMED_CULPRITS = 2048,
    LEAST_PER_VICTIM = 2,
    MOST_PER_VICTIM = 64,
};

// A wait is heavy if it takes these parts of its interval, and of its tenant's runnable time.
enum {
    HEAVY_INTERVAL_DIVISOR = 20,
    HEAVY_RUNNABLE_DIVISOR = 10,
    HEAVY_VICTIMS = 64,
    HEAVY_CULPRITS = 4,
};

// A row of a Tally: the weight of a victim's samples with one cause and culprit.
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
    Tally *recent_weights; // of this interval, with all roles as one
    Tally *recent_times;   // of UsageRow, likewise
    NameId causes[CAUSE_COUNT];
    NameId roles[ROLE_VHOST + 1];
};

typedef void AddRow(Blame *blame, const Weight *of, Cause cause, RowId culprit, int64_t wait_ns);

const char *blame_cause_name(Cause cause)
{
    static const char *const names[CAUSE_COUNT] = {
        "neighbour", "self", "host", "wakeup", "forced-idle", "unattributed", "quota",
    };
    return names[cause];
}

Blame *blame_new(Writer *writer)
{
    Blame *blame = g_new0(Blame, 1);
    blame->writer = writer;
    blame->weights = tally_new(series_get(SERIES_BLAME));
    blame->recent_weights = tally_new(series_get(SERIES_BLAME));
    blame->recent_times = tally_new(series_get(SERIES_USAGE));
    for (Cause cause = 0; cause < CAUSE_COUNT; cause++)
        blame->causes[cause] = writer_name(writer, blame_cause_name(cause));
    for (size_t i = 0; i < G_N_ELEMENTS(blame->roles); i++)
        blame->roles[i] = writer_name(writer, thread_role_name(i));
    return blame;
}

void blame_free(Blame *blame)
{
    tally_free(blame->weights);
    tally_free(blame->recent_weights);
    tally_free(blame->recent_times);
    g_free(blame);
}

void blame_add_times(Blame *blame, const Owner *victim, const BudgetRow *times)
{
    int64_t queued_ns = times->wait_ns - times->quota_ns;
    if (queued_ns)
        tally_add(blame->weights,
                  (int64_t[]){ victim->tenant, victim->role, WHOLE_WAIT, 0, queued_ns });
    UsageRow usage = { victim->tenant, 0, times->run_ns, times->wait_ns, times->quota_ns };
    if (victim->kind != TENANT_HOST && (usage.cpu_ns || usage.wait_ns))
        tally_add(blame->recent_times, (const int64_t *)&usage);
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
    tally_add(blame->recent_weights, (int64_t[]){ victim->tenant, 0, cause, culprit, weight_ns });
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

static void divide_wait(Blame *blame, const Weight *whole, Weight *weights, size_t count,
                        unsigned named_count, AddRow *add_row)
{
    Rest rest = { .wait_ns = whole->weight_ns };
    for (size_t i = 0; i < count; i++)
        rest.weight_ns += weights[i].weight_ns;
    if (count)
        qsort(weights, count, sizeof *weights, by_falling_weight);

    int64_t folded_ns[CAUSE_COUNT] = { 0 };
    for (size_t i = 0; i < count; i++) {
        const Weight *each = &weights[i];
        int64_t part_ns = take_part(&rest, each->weight_ns);
        if (each->culprit && named_count) {
            add_row(blame, whole, each->cause, each->culprit, part_ns);
            named_count--;
        } else {
            folded_ns[each->cause] += part_ns;
        }
    }
    folded_ns[CAUSE_UNATTRIBUTED] += rest.wait_ns;
    for (Cause cause = 0; cause < CAUSE_COUNT; cause++)
        add_row(blame, whole, cause, 0, folded_ns[cause]);
}

// An interval

static void add_heavy_row(Blame *blame, const Weight *of, Cause cause, RowId culprit,
                          int64_t wait_ns)
{
    if (wait_ns)
        writer_add(blame->writer,
                   &(HeavyWaitRow){ of->victim, blame->causes[cause], culprit, wait_ns });
}

static double lost_share(const UsageRow *times)
{
    return (double)times->wait_ns / ((double)times->wait_ns + (double)times->cpu_ns);
}

static int by_falling_share(const void *left, const void *right)
{
    double a = lost_share(*(const UsageRow *const *)left);
    double b = lost_share(*(const UsageRow *const *)right);
    return (b > a) - (b < a);
}

static void divide_heavy_wait(Blame *blame, const UsageRow *times)
{
    size_t first = tally_find(blame->recent_weights, times->tenant);
    size_t count = tally_find(blame->recent_weights, times->tenant + 1) - first;
    g_autofree Weight *weights =
        g_memdup2(tally_row(blame->recent_weights, first), count * sizeof(Weight));
    Weight whole = { .victim = times->tenant, .weight_ns = times->wait_ns - times->quota_ns };
    divide_wait(blame, &whole, weights, count, HEAVY_CULPRITS, add_heavy_row);
    add_heavy_row(blame, &whole, CAUSE_QUOTA, 0, times->quota_ns);
}

void blame_flush_interval(Blame *blame, int64_t length_ns)
{
    g_autoptr(GPtrArray) victims = g_ptr_array_new();
    for (size_t i = 0; i < tally_count(blame->recent_times); i++) {
        const UsageRow *times = (const UsageRow *)tally_row(blame->recent_times, i);
        if (times->wait_ns > length_ns / HEAVY_INTERVAL_DIVISOR &&
            lost_share(times) * HEAVY_RUNNABLE_DIVISOR >= 1)
            g_ptr_array_add(victims, (void *)times);
    }
    g_ptr_array_sort(victims, by_falling_share);
    if (victims->len)
        tally_sort(blame->recent_weights);
    for (unsigned i = 0; i < MIN(victims->len, HEAVY_VICTIMS); i++)
        divide_heavy_wait(blame, victims->pdata[i]);
    tally_clear(blame->recent_weights);
    tally_clear(blame->recent_times);
}

// A detail period

static void add_blame_row(Blame *blame, const Weight *of, Cause cause, RowId culprit,
                          int64_t wait_ns)
{
    if (wait_ns && cause != CAUSE_UNATTRIBUTED)
        writer_add(blame->writer, &(BlameRow){ of->victim, blame->roles[of->role],
                                               blame->causes[cause], culprit, wait_ns });
}

void blame_flush_detail(Blame *blame)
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
            divide_wait(blame, &weights[first], &weights[first + 1], end - first - 1, named_count,
                        add_blame_row);
    }
}
