#include "host/recording/thinning.h"

// Samples run up a debt of bytes, which time pays off. These are parts of the recording's size, and
// add up to about the least that it holds: just after it has dropped a part and before an epoch.
enum {
    STEADY_DIVISOR = 5, // is paid off in the time that the recording must reach back
    BURST_DIVISOR = 10, // may be owed with no thinning
    STEP_DIVISOR = 64,  // more doubles the weight
};

enum {
    MAX_WEIGHT_BITS = 16,
    MAX_ROW_BYTES = 256, // of one sample, with its victims and roll-ups
};

struct Thinning {
    Writer *writer;
    double max_bytes;
    int64_t least_reach_ns;
    int64_t reach_ns;

    double debt_bytes;
    int64_t time_ns;      // up to which it has been paid off
    int64_t sample_bytes; // the writer's, as last seen

    // Rows are written only as their interval ends, which is too late to thin them. So a sample is
    // charged what those before it came to.
    double recent_bytes, recent_samples;
    double row_bytes;

    Figure left_out;
};

Thinning *thinning_new(Writer *writer, int64_t max_bytes, int64_t reach_ns)
{
    Thinning *thinning = g_new(Thinning, 1);
    *thinning = (Thinning){ writer, (double)max_bytes, reach_ns, reach_ns };
    return thinning;
}

void thinning_free(Thinning *thinning)
{
    g_free(thinning);
}

static double take_new_bytes(Thinning *thinning)
{
    int64_t before = thinning->sample_bytes;
    thinning->sample_bytes = writer_sample_bytes(thinning->writer);
    return (double)(thinning->sample_bytes - before);
}

unsigned thinning_weigh(Thinning *thinning, int64_t time_ns)
{
    double max_bytes = thinning->max_bytes;
    double reaches = (double)(time_ns - thinning->time_ns) / (double)thinning->reach_ns;
    thinning->time_ns = time_ns;
    thinning->debt_bytes += take_new_bytes(thinning) - reaches * max_bytes / STEADY_DIVISOR;
    thinning->debt_bytes = MAX(thinning->debt_bytes, 0);

    double steps = (thinning->debt_bytes - max_bytes / BURST_DIVISOR) * STEP_DIVISOR / max_bytes;
    unsigned weight = 1u << (int)CLAMP(steps + 1, 0, MAX_WEIGHT_BITS);
    if (weight > 1 && g_random_int() % weight) {
        if (!thinning->left_out++)
            writer_warn(thinning->writer,
                        "samples were thinned to fit the live recording, so small shares are less "
                        "precise" HINT "lower -F, or give --dir with a larger --max-size");
        return 0;
    }
    thinning->debt_bytes += thinning->row_bytes;
    thinning->recent_samples++;
    return weight;
}

void thinning_settle(Thinning *thinning, int64_t reach_ns)
{
    thinning->reach_ns = MAX(reach_ns, thinning->least_reach_ns);
    thinning->recent_bytes += take_new_bytes(thinning);
    thinning->row_bytes =
        MIN(thinning->recent_bytes / MAX(thinning->recent_samples, 1), MAX_ROW_BYTES);
    thinning->recent_bytes /= 2;
    thinning->recent_samples /= 2;

    if (thinning->left_out)
        writer_count(thinning->writer, "samples_thinned", thinning->left_out);
    thinning->left_out = 0;
}
