#include "host/collect/nets/errand.h"

struct Errand {
    GSource source; // ready once the work has ended
    const ErrandKind *kind;
    void *job;
    void *data;
    GAsyncQueue *ended; // holds the errand from then on
};

static gboolean dispatch(GSource *source, GSourceFunc func G_GNUC_UNUSED, void *data G_GNUC_UNUSED)
{
    errand_await((Errand *)source, 0);
    return G_SOURCE_REMOVE;
}

static void finalize(GSource *source)
{
    Errand *errand = (Errand *)source;
    errand->kind->free(errand->job);
    g_async_queue_unref(errand->ended);
}

static void *run(void *data)
{
    Errand *errand = data;
    errand->kind->work(errand->job);
    g_async_queue_push(errand->ended, errand);
    g_source_set_ready_time(&errand->source, 0);
    g_source_unref(&errand->source);
    return NULL;
}

Errand *errand_start(const ErrandKind *kind, void *job, void *data)
{
    static GSourceFuncs funcs = { .dispatch = dispatch, .finalize = finalize };
    Errand *errand = (Errand *)g_source_new(&funcs, sizeof(Errand));
    errand->kind = kind;
    errand->job = job;
    errand->data = data;
    errand->ended = g_async_queue_new();
    g_source_attach(&errand->source, NULL);
    g_thread_unref(g_thread_new("errand", run, g_source_ref(&errand->source)));
    return errand;
}

bool errand_await(Errand *errand, int timeout_ms)
{
    if (!g_async_queue_timeout_pop(errand->ended, timeout_ms * G_TIME_SPAN_MILLISECOND))
        return false;
    errand->kind->done(errand->job, errand->data);
    errand_give_up(errand);
    return true;
}

void errand_give_up(Errand *errand)
{
    g_source_destroy(&errand->source);
    g_source_unref(&errand->source);
}
