// Gives the other sources a resolver, and waits for its last names.
#include "host/collect/source.h"
#include "host/resolve/resolver.h"

static void *open_resolver(Collection *collection, GError **error G_GNUC_UNUSED)
{
    if (!collection->settings->sample_hz)
        return NULL;
    return collection->resolver =
               resolver_new(collection->writer, collection->settings->debug_dirs);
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
    .finish = finish,
    .free = free_resolver,
};
