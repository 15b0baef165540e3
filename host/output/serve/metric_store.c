#include "host/output/serve/metric_store.h"

#define EXPIRY_NS (300 * NS_PER_S)       // of a tenant, a peak and a selective series
#define IDLE_EXPIRY_NS (3600 * NS_PER_S) // of any other series of a tenant that lives on
#define OTHER "[other]"

enum {
    MAX_TENANTS = 4096,
    MAX_SERIES = 64,          // of one tenant in one family
    MAX_SELECTIVE_SERIES = 5, // and in a selective one,
    MIN_SELECTIVE_PERCENT = 1 // where a row has to be this much of the window to get a series
};

// One series, or in a histogram all those that differ only in their bucket.
typedef struct {
    const Family *family;
    char *labels; // as they are printed
    int64_t value;
    int64_t recent;    // what the last window that renewed it added
    int64_t seen_ns;   // when that was
    int64_t peak_ns;   // when a peak was reached,
    int64_t runner_up; // and the largest value since
    int64_t counts[];  // of a histogram's buckets
} Metric;

typedef struct {
    int64_t seen_ns;
    GPtrArray *metrics;
} Holder;

struct MetricStore {
    GHashTable *tenants; // of Holder, by name
    Holder *own;
    Span window;
    GArray *newcomers; // the observations that have no series yet
    Observation last;  // that had one, until the store is settled
    Metric *last_metric;
    int64_t dropped_count;
    GString *labels;
};

static void metric_free(void *metric)
{
    g_free(((Metric *)metric)->labels);
    g_free(metric);
}

static Holder *holder_new(void)
{
    Holder *holder = g_new0(Holder, 1);
    holder->metrics = g_ptr_array_new_with_free_func(metric_free);
    return holder;
}

static void holder_free(void *data)
{
    Holder *holder = data;
    g_ptr_array_unref(holder->metrics);
    g_free(holder);
}

MetricStore *metric_store_new(void)
{
    MetricStore *store = g_new0(MetricStore, 1);
    store->tenants = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, holder_free);
    store->own = holder_new();
    store->newcomers = g_array_new(false, false, sizeof(Observation));
    store->labels = g_string_new(NULL);
    return store;
}

void metric_store_free(MetricStore *store)
{
    g_hash_table_unref(store->tenants);
    holder_free(store->own);
    g_array_unref(store->newcomers);
    g_string_free(store->labels, true);
    g_free(store);
}

unsigned metric_store_tenant_count(const MetricStore *store)
{
    return g_hash_table_size(store->tenants);
}

int64_t metric_store_dropped_count(const MetricStore *store)
{
    return store->dropped_count;
}

void metric_store_begin(MetricStore *store, Span window)
{
    store->window = window;
}

// Names that are printed alike must share their series. Gives NULL if there is no room.
static Holder *find_holder(MetricStore *store, const char *tenant)
{
    if (!tenant)
        return store->own;
    metric_text_append_value(g_string_truncate(store->labels, 0), tenant);
    Holder *holder = g_hash_table_lookup(store->tenants, store->labels->str);
    if (!holder && g_hash_table_size(store->tenants) < MAX_TENANTS) {
        holder = holder_new();
        g_hash_table_insert(store->tenants, g_strdup(store->labels->str), holder);
    }
    if (holder)
        holder->seen_ns = store->window.end_ns;
    return holder;
}

// The result lasts until the next call.
static const char *spell_labels(MetricStore *store, const Observation *observation)
{
    const Family *family = observation->family;
    GString *labels = g_string_truncate(store->labels, 0);
    for (int i = 0; i < MAX_FAMILY_LABELS && observation->texts[i]; i++)
        metric_text_append_label(labels, family->labels[i].label, observation->texts[i]);
    if (family->columns_label)
        metric_text_append_label(labels, family->columns_label, observation->column_label);
    return labels->str;
}

static Metric *find_metric(const Holder *holder, const Family *family, const char *labels)
{
    for (unsigned i = 0; i < holder->metrics->len; i++) {
        Metric *metric = holder->metrics->pdata[i];
        if (metric->family == family && g_str_equal(metric->labels, labels))
            return metric;
    }
    return NULL;
}

static Metric *add_metric(Holder *holder, const Family *family, const char *labels)
{
    size_t buckets = family->kind == FAMILY_HISTOGRAM ? family_count_bounds(family) + 1 : 0;
    Metric *metric = g_malloc0(sizeof(Metric) + buckets * sizeof *metric->counts);
    metric->family = family;
    metric->labels = g_strdup(labels);
    g_ptr_array_add(holder->metrics, metric);
    return metric;
}

static bool is_large(const MetricStore *store, const Observation *observation)
{
    int64_t window_ns = store->window.end_ns - store->window.start_ns;
    return !observation->family->is_selective ||
           observation->amount >= window_ns / 100 * MIN_SELECTIVE_PERCENT;
}

static void raise_peak(Metric *metric, int64_t value, int64_t now_ns)
{
    if (value < metric->value) {
        metric->runner_up = MAX(metric->runner_up, value);
        return;
    }
    metric->value = value;
    metric->peak_ns = now_ns;
    metric->runner_up = 0;
}

// The levels of namesakes add up, unless they are ratios.
static void add_level(Metric *metric, int64_t value, bool is_first)
{
    if (is_first)
        metric->value = value;
    else if (g_str_has_suffix(metric->family->name, "_ratio"))
        metric->value = MAX(metric->value, value);
    else
        metric->value += value;
}

static void fill_bucket(Metric *metric, const Observation *observation)
{
    unsigned bucket = 0, last = family_count_bounds(metric->family);
    while (bucket < last && observation->high_ns > metric->family->bounds_ns[bucket])
        bucket++;
    metric->counts[bucket] += observation->count;
}

static void apply(const MetricStore *store, Metric *metric, const Observation *observation)
{
    bool is_first = metric->seen_ns != store->window.end_ns;
    if (metric->family->kind == FAMILY_PEAK)
        raise_peak(metric, observation->amount, store->window.end_ns);
    else if (metric->family->kind == FAMILY_LEVEL || metric->family->kind == FAMILY_STATE)
        add_level(metric, observation->amount, is_first);
    else
        metric->value += observation->amount;
    if (metric->family->kind == FAMILY_HISTOGRAM)
        fill_bucket(metric, observation);
    if (!is_large(store, observation))
        return;
    metric->recent = observation->amount + (is_first ? 0 : metric->recent);
    metric->seen_ns = store->window.end_ns;
}

// A histogram's buckets come one after another, and a table keeps equal texts in one place.
static bool repeats_labels(const Observation *a, const Observation *b)
{
    return a->family == b->family && a->column_label == b->column_label &&
           memcmp(a->texts, b->texts, sizeof a->texts) == 0;
}

void metric_store_add(MetricStore *store, const Observation *observation)
{
    if (store->last_metric && repeats_labels(observation, &store->last)) {
        apply(store, store->last_metric, observation);
        return;
    }
    Holder *holder = find_holder(store, observation->tenant);
    if (!holder) {
        store->dropped_count++;
        return;
    }
    Metric *metric = find_metric(holder, observation->family, spell_labels(store, observation));
    store->last = *observation;
    store->last_metric = metric;
    if (metric)
        apply(store, metric, observation);
    else if (is_large(store, observation))
        g_array_append_val(store->newcomers, *observation);
}

static bool is_weaker(const Metric *a, const Metric *b)
{
    return a->seen_ns != b->seen_ns ? a->seen_ns < b->seen_ns : a->recent < b->recent;
}

// In a full family, the series that has gone longest without a row gives way, unless it had one in
// this window. In a selective family only large rows count, and one in the last window is enough,
// unless the newcomer is twice as large.
static bool make_room(const MetricStore *store, Holder *holder, const Observation *newcomer)
{
    const Family *family = newcomer->family;
    Metric *weakest = NULL;
    unsigned count = 0;
    for (unsigned i = 0; i < holder->metrics->len; i++) {
        Metric *metric = holder->metrics->pdata[i];
        if (metric->family == family && (!count++ || is_weaker(metric, weakest)))
            weakest = metric;
    }
    if (count < (family->is_selective ? MAX_SELECTIVE_SERIES : MAX_SERIES))
        return true;
    bool gives_way = family->is_selective ? weakest->seen_ns < store->window.start_ns ||
                                                weakest->recent < newcomer->amount / 2
                                          : weakest->seen_ns < store->window.end_ns;
    return gives_way && g_ptr_array_remove(holder->metrics, weakest);
}

// What finds no room shares one series, so that the tenant's sum stays whole.
static Metric *need_overflow(MetricStore *store, Holder *holder, Observation observation)
{
    store->dropped_count++;
    for (int i = holder != store->own; i < MAX_FAMILY_LABELS && observation.texts[i]; i++)
        observation.texts[i] = OTHER;
    const char *labels = spell_labels(store, &observation);
    return find_metric(holder, observation.family, labels)
               ?: add_metric(holder, observation.family, labels);
}

static void admit(MetricStore *store, const Observation *newcomer)
{
    Holder *holder = find_holder(store, newcomer->tenant);
    const char *labels = spell_labels(store, newcomer);
    Metric *metric = find_metric(holder, newcomer->family, labels);
    if (!metric && make_room(store, holder, newcomer))
        metric = add_metric(holder, newcomer->family, labels);
    if (!metric && !newcomer->family->is_selective)
        metric = need_overflow(store, holder, *newcomer);
    if (metric)
        apply(store, metric, newcomer);
}

static int compare_highest_first(const void *first, const void *second)
{
    const Observation *a = first, *b = second;
    return (a->rank < b->rank) - (a->rank > b->rank);
}

// How long a series lasts without a row.
static int64_t lifetime_ns(const Family *family)
{
    if (family->kind == FAMILY_STATE)
        return 0;
    return family->is_selective || family->kind == FAMILY_PEAK ? EXPIRY_NS : IDLE_EXPIRY_NS;
}

static gboolean expire(G_GNUC_UNUSED void *name, void *value, void *data)
{
    const MetricStore *store = data;
    int64_t now_ns = store->window.end_ns;
    Holder *holder = value;
    for (unsigned i = holder->metrics->len; i-- > 0;) {
        Metric *metric = holder->metrics->pdata[i];
        if (now_ns - metric->seen_ns > lifetime_ns(metric->family)) {
            g_ptr_array_remove_index(holder->metrics, i);
        } else if (metric->family->kind == FAMILY_PEAK && now_ns - metric->peak_ns > EXPIRY_NS) {
            metric->value = 0;
            raise_peak(metric, metric->runner_up, metric->seen_ns);
        }
    }
    // In a crowd, those who have left make room at once.
    bool is_crowded = g_hash_table_size(store->tenants) > MAX_TENANTS / 4 * 3;
    return now_ns - holder->seen_ns > (is_crowded ? 0 : EXPIRY_NS);
}

void metric_store_settle(MetricStore *store)
{
    store->last_metric = NULL;
    g_array_sort(store->newcomers, compare_highest_first);
    for (unsigned i = 0; i < store->newcomers->len; i++)
        admit(store, &g_array_index(store->newcomers, Observation, i));
    // The first window has all of a large host's rows here, and later ones next to none.
    g_free(g_array_steal(store->newcomers, NULL));
    g_hash_table_foreach_remove(store->tenants, expire, store);
}

static void write_holder(G_GNUC_UNUSED void *name, void *holder, void *data)
{
    MetricText *page = data;
    const GPtrArray *metrics = ((const Holder *)holder)->metrics;
    for (unsigned i = 0; i < metrics->len; i++) {
        const Metric *metric = metrics->pdata[i];
        if (metric->family != page->family)
            continue;
        if (metric->family->kind == FAMILY_HISTOGRAM)
            metric_text_add_histogram(page, metric->labels, metric->counts, metric->value);
        else
            metric_text_add(page, metric->labels, metric->value);
    }
}

void metric_store_write(const MetricStore *store, const Family *family, MetricText *page)
{
    metric_text_begin(page, family);
    write_holder(NULL, store->own, page);
    g_hash_table_foreach(store->tenants, write_holder, page);
}
