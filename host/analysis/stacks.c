#include "host/analysis/stacks.h"

#include <inttypes.h>

extern const char stack_samples_sql[], stack_exit_samples_sql[], stack_frame_sql[];

// No sampler goes this deep, so only a damaged recording loses its outermost frames.
enum {
    MAX_DEPTH = 2048
};

static const char NO_NAME[] = "[unknown]";

// A row of `stack`, with the functions at its frame, outermost first.
typedef struct {
    RowId id;
    RowId caller;
    const GPtrArray *functions;
} Link;

typedef struct {
    RowId id;
    GPtrArray *functions;
} Site;

typedef struct {
    NamedStack named; // without its frames
    const char *space;
    RowId stack;
} Sampled;

struct Stacks {
    GStringChunk *texts;
    GHashTable *frames; // of NamedFrame
    GHashTable *sites;  // of Site, by id
    GHashTable *links;  // of Link, by id
    GArray *samples;
};

typedef struct {
    Stacks *stacks;
    Recording *recording;
    sqlite3_stmt *link_query;
    sqlite3_stmt *site_query;
} Loader;

static const char *intern(Stacks *stacks, const char *text)
{
    return text ? g_string_chunk_insert_const(stacks->texts, text) : NULL;
}

static const char *column_text(sqlite3_stmt *query, int column)
{
    return (const char *)sqlite3_column_text(query, column);
}

static guint hash_frame(const void *key)
{
    const NamedFrame *frame = key;
    return g_direct_hash(frame->function) * 31 + g_direct_hash(frame->module);
}

static gboolean frames_equal(const void *first, const void *second)
{
    const NamedFrame *a = first, *b = second;
    return a->function == b->function && a->module == b->module && a->space == b->space &&
           a->is_inferred == b->is_inferred;
}

static NamedFrame *intern_frame(Stacks *stacks, const char *space, const char *module,
                                const char *function, bool is_inferred)
{
    NamedFrame wanted = {
        .index = g_hash_table_size(stacks->frames),
        .space = intern(stacks, space ?: NO_NAME),
        .module = intern(stacks, module),
        .function = intern(stacks, function ?: NO_NAME),
        .is_inferred = is_inferred,
    };
    NamedFrame *frame = g_hash_table_lookup(stacks->frames, &wanted);
    if (!frame) {
        frame = g_memdup2(&wanted, sizeof wanted);
        g_hash_table_add(stacks->frames, frame);
    }
    return frame;
}

static void add_site_function(Stacks *stacks, Site *site, sqlite3_stmt *query)
{
    enum {
        SPACE,
        MODULE,
        FUNCTION,
        FILE_OFFSET,
        INFERRED,
        INLINED
    };
    const char *space = column_text(query, SPACE), *module = column_text(query, MODULE);
    const char *function = column_text(query, FUNCTION), *inlined = column_text(query, INLINED);
    bool is_inferred = sqlite3_column_int(query, INFERRED);

    g_autofree char *place = NULL;
    if (!function && module && sqlite3_column_type(query, FILE_OFFSET) != SQLITE_NULL)
        place = g_strdup_printf("%s+0x%" PRIx64, module,
                                (uint64_t)sqlite3_column_int64(query, FILE_OFFSET));
    if (site->functions->len == 0)
        g_ptr_array_add(site->functions,
                        intern_frame(stacks, space, module, function ?: place, is_inferred));
    if (inlined)
        g_ptr_array_add(site->functions, intern_frame(stacks, space, module, inlined, is_inferred));
}

static const Site *load_site(Loader *loader, RowId id, GError **error)
{
    Site *site = g_hash_table_lookup(loader->stacks->sites, &id);
    if (site)
        return site;
    site = g_new(Site, 1);
    *site = (Site){ id, g_ptr_array_sized_new(1) };
    g_hash_table_add(loader->stacks->sites, site);

    GError *fault = NULL;
    sqlite3_reset(loader->site_query);
    sqlite3_bind_int64(loader->site_query, 1, id);
    while (recording_next(loader->recording, loader->site_query, &fault))
        add_site_function(loader->stacks, site, loader->site_query);
    return ended_without(fault, error) ? site : NULL;
}

// Loads the stack and those of its callers. A link that is missing ends the stack.
static bool load_links(Loader *loader, RowId id, GError **error)
{
    while (id > 0 && !g_hash_table_contains(loader->stacks->links, &id)) {
        GError *fault = NULL;
        sqlite3_reset(loader->link_query);
        sqlite3_bind_int64(loader->link_query, 1, id);
        if (!recording_next(loader->recording, loader->link_query, &fault))
            return ended_without(fault, error);
        RowId caller = sqlite3_column_int64(loader->link_query, 0);
        const Site *site = load_site(loader, sqlite3_column_int64(loader->link_query, 1), error);
        if (!site)
            return false;
        Link link = { id, caller < id ? caller : 0, site->functions };
        g_hash_table_add(loader->stacks->links, g_memdup2(&link, sizeof link));
        id = link.caller;
    }
    return true;
}

static bool load_samples(Loader *loader, sqlite3_stmt *query, GError **error)
{
    enum {
        TENANT,
        KEY,
        KIND,
        PROCESS,
        SPACE,
        STACK,
        COUNT
    };
    Stacks *stacks = loader->stacks;
    GError *fault = NULL;
    while (recording_next(loader->recording, query, &fault)) {
        Sampled sampled = {
            .named.tenant = intern(stacks, column_text(query, TENANT) ?: NO_NAME),
            .named.tenant_key = intern(stacks, column_text(query, KEY) ?: NO_NAME),
            .named.kind = intern(stacks, column_text(query, KIND) ?: NO_NAME),
            .named.process = intern(stacks, column_text(query, PROCESS) ?: NO_NAME),
            .named.count = sqlite3_column_int64(query, COUNT),
            .space = intern(stacks, column_text(query, SPACE)),
            .stack = sqlite3_column_int64(query, STACK),
        };
        if (!load_links(loader, sampled.stack, error))
            return false;
        g_array_append_val(stacks->samples, sampled);
    }
    return ended_without(fault, error);
}

static void free_site(void *data)
{
    Site *site = data;
    g_ptr_array_unref(site->functions);
    g_free(site);
}

static Stacks *load_stacks(Analysis *analysis, const char *samples_sql, GError **error)
{
    g_autoptr(Stacks) stacks = g_new(Stacks, 1);
    *stacks = (Stacks){
        .texts = g_string_chunk_new(65536),
        .frames = g_hash_table_new_full(hash_frame, frames_equal, g_free, NULL),
        .sites = g_hash_table_new_full(g_int64_hash, g_int64_equal, free_site, NULL),
        .links = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL),
        .samples = g_array_new(false, false, sizeof(Sampled)),
    };
    Recording *recording = analysis_recording(analysis);
    g_autoptr(sqlite3_stmt) samples = recording_query(recording, samples_sql, NULL, 0, error);
    if (!samples)
        return NULL;
    g_autoptr(sqlite3_stmt) site = recording_query(recording, stack_frame_sql, NULL, 0, error);
    if (!site)
        return NULL;
    g_autoptr(sqlite3_stmt) link =
        recording_query(recording, "SELECT caller, frame FROM stack WHERE id = ?", NULL, 0, error);
    if (!link || !load_samples(&(Loader){ stacks, recording, link, site }, samples, error))
        return NULL;
    return g_steal_pointer(&stacks);
}

Stacks *stacks_new(Analysis *analysis, GError **error)
{
    return load_stacks(analysis, stack_samples_sql, error);
}

Stacks *stacks_new_of_exits(Analysis *analysis, GError **error)
{
    return load_stacks(analysis, stack_exit_samples_sql, error);
}

void stacks_free(Stacks *stacks)
{
    if (!stacks)
        return;
    g_string_chunk_free(stacks->texts);
    g_hash_table_unref(stacks->frames);
    g_hash_table_unref(stacks->sites);
    g_hash_table_unref(stacks->links);
    g_array_unref(stacks->samples);
    g_free(stacks);
}

static bool is_guest(const char *space)
{
    return space && g_str_has_prefix(space, "guest-");
}

static bool is_in(const Link *link, const char *prefix)
{
    const NamedFrame *outermost = link->functions->len ? link->functions->pdata[0] : NULL;
    return outermost && strncmp(outermost->function, prefix, strlen(prefix)) == 0;
}

// glibc calls main() with other things in the frame pointer's register, so a chain may go on into a
// table of function pointers. Only the name shows it: that function has just one true caller.
static const Link *find_caller(const Stacks *stacks, const Link *link)
{
    const Link *caller = g_hash_table_lookup(stacks->links, &link->caller);
    bool is_stray =
        caller && is_in(link, "__libc_start_call_main") && !is_in(caller, "__libc_start_main");
    return is_stray ? NULL : caller;
}

// Fills FRAMES backwards from MAX_DEPTH, and leaves the place after that for a stand-in.
static NamedStack unfold(Stacks *stacks, const Sampled *sampled, const NamedFrame **frames)
{
    unsigned first = MAX_DEPTH, end = MAX_DEPTH;
    const Link *link = g_hash_table_lookup(stacks->links, &sampled->stack);
    for (unsigned steps = 0; link && steps < MAX_DEPTH; steps++) {
        for (unsigned i = link->functions->len; i-- > 0 && first > 0;)
            frames[--first] = link->functions->pdata[i];
        link = find_caller(stacks, link);
    }
    // A guest's time must never pass for that of the host code that entered it.
    if (first == end || (is_guest(sampled->space) && !is_guest(frames[end - 1]->space)))
        frames[end++] = intern_frame(stacks, sampled->space, NULL, NULL, false);

    NamedStack stack = sampled->named;
    stack.frames = frames + first;
    stack.depth = end - first;
    return stack;
}

void stacks_foreach(Stacks *stacks, StackFunc *visit, void *data)
{
    const NamedFrame *frames[MAX_DEPTH + 1];
    for (unsigned i = 0; i < stacks->samples->len; i++) {
        NamedStack stack = unfold(stacks, &g_array_index(stacks->samples, Sampled, i), frames);
        visit(&stack, data);
    }
}
