// Gives the other sources a resolver, and keeps its names coming.
#include "host/resolve/resolver.h"
#include "host/collect/source.h"

static void *open_resolver(Collection *collection, GError **error G_GNUC_UNUSED)
{
    if (!collection->settings->sample_hz)
        return NULL;
    return collection->resolver =
               resolver_new(collection->writer, collection->settings->debug_dirs);
}

static void flush(void *resolver, const Tick *tick)
{
    if (!tick->is_last)
        resolver_tick(resolver);
}

static void finish(void *resolver)
{
    resolver_finish(resolver);
}

static void free_resolver(void *resolver)
{
    resolver_free(resolver);
}

const Source resolver_source = {
    .name = "resolver",
    .is_required = true,
    .open = open_resolver,
    .flush = flush,
    .finish = finish,
    .free = free_resolver,
};
