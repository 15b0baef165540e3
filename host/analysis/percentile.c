#include "host/analysis/percentile.h"

#include <glib.h>
#include <stdbool.h>

typedef struct {
    double low;
    double high;
    double count;
} Bucket;

typedef struct {
    GArray *buckets;
    double fraction;
    double count;
} Histogram;

static void add_bucket(sqlite3_context *context, G_GNUC_UNUSED int argc, sqlite3_value **argv)
{
    Histogram *histogram = sqlite3_aggregate_context(context, sizeof *histogram);
    Bucket bucket = { sqlite3_value_double(argv[1]), sqlite3_value_double(argv[2]),
                      sqlite3_value_double(argv[3]) };
    if (!histogram || bucket.count <= 0)
        return;
    if (!histogram->buckets)
        histogram->buckets = g_array_new(false, false, sizeof(Bucket));
    bucket.high = MAX(bucket.high, bucket.low); // the last bucket may have no end
    g_array_append_val(histogram->buckets, bucket);
    histogram->fraction = sqlite3_value_double(argv[0]);
    histogram->count += bucket.count;
}

static int compare_buckets(const void *first, const void *second)
{
    const Bucket *a = first, *b = second;
    return (a->low > b->low) - (a->low < b->low);
}

static void find_percentile(sqlite3_context *context)
{
    Histogram *histogram = sqlite3_aggregate_context(context, 0);
    if (!histogram || !histogram->buckets)
        return;
    g_autoptr(GArray) buckets = histogram->buckets;
    g_array_sort(buckets, compare_buckets);
    double rank = histogram->fraction * histogram->count;
    for (unsigned i = 0; i < buckets->len; i++) {
        const Bucket *bucket = &g_array_index(buckets, Bucket, i);
        if (rank <= bucket->count) {
            double value = bucket->low + (bucket->high - bucket->low) * rank / bucket->count;
            if (value >= 0 && value < 0x1p63)
                sqlite3_result_int64(context, value);
            return;
        }
        rank -= bucket->count;
    }
}

void percentile_register(sqlite3 *database)
{
    sqlite3_create_function(database, "percentile", 4, SQLITE_UTF8 | SQLITE_DETERMINISTIC, NULL,
                            NULL, add_bucket, find_percentile);
}
