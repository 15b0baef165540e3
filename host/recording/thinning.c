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
    double hz, peak_hz;   // of all samples, over about a second

    // Rows are written only as their interval ends, which is too late to thin them. So a sample is
    // charged what those before it came to.
    double recent_bytes, recent_samples;
    double row_bytes;

    Figure left_out;
};

// An empty recording takes a sixth of the smallest that `serve` allows. A fault is left to the next
// commit.
Thinning *thinning_new(Writer *writer, int64_t max_bytes, int64_t reach_ns)
{
    writer_sync(writer, NULL);
    max_bytes -= MIN(writer_size(writer), max_bytes / 2);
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

// Some tens of samples a second are kept whatever the debt, or a few would stand for whole seconds.
static unsigned max_weight(const Thinning *thinning, double hz)
{
    double fitting_hz = thinning->max_bytes / MAX_ROW_BYTES * NS_PER_S / (double)thinning->reach_ns;
    return (unsigned)CLAMP(hz / CLAMP(fitting_hz, 10, 50), 1, 1 << MAX_WEIGHT_BITS);
}

unsigned thinning_weigh(Thinning *thinning, int64_t time_ns)
{
    double max_bytes = thinning->max_bytes;
    double elapsed_ns = (double)MAX(time_ns - thinning->time_ns, 0); // a sample may come late
    thinning->time_ns = MAX(thinning->time_ns, time_ns);
    thinning->hz = thinning->hz * CLAMP(1 - elapsed_ns / NS_PER_S, 0, 1) + 1;
    thinning->peak_hz = MAX(thinning->peak_hz, thinning->hz);

    // Debt that can raise the weight no further is forgiven. A lull forgives none.
    double burst_bytes = max_bytes / BURST_DIVISOR, step_bytes = max_bytes / STEP_DIVISOR;
    double max_debt =
        burst_bytes + step_bytes * g_bit_storage(max_weight(thinning, thinning->peak_hz));
    double paid_bytes = elapsed_ns / (double)thinning->reach_ns * max_bytes / STEADY_DIVISOR;
    thinning->debt_bytes += take_new_bytes(thinning) - paid_bytes;
    thinning->debt_bytes = CLAMP(thinning->debt_bytes, 0, max_debt);

    double steps = (thinning->debt_bytes - burst_bytes) / step_bytes;
    unsigned weight = MIN(1u << (int)MAX(steps + 1, 0), max_weight(thinning, thinning->hz));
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
