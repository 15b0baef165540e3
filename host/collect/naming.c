// Gives the sampler a resolver, and waits for its last names. With no samples there is none.
#include "host/collect/source.h"
#include "host/resolve/resolver.h"

static void *open_resolver(Collection *collection, GError **error G_GNUC_UNUSED)
{
    if (!collection->settings->sample_hz)
        return NULL;
    return collection->resolver =
               resolver_new(collection->writer, collection->settings->debug_dirs);
}

const Source resolver_source = {
    .name = "resolver",
    .is_required = true,
    .provides = PART_RESOLVER,
    .open = open_resolver,
    .finish = (GDestroyNotify)resolver_finish,
    .free = (GDestroyNotify)resolver_free,
};
