#include "host/analysis/stacks.h"

#include "host/analysis/units.h"

#include <inttypes.h>

extern const char stack_samples_sql[], stack_exit_samples_sql[], stack_frame_sql[];
extern const char unsampled_guests_sql[], cut_stacks_sql[];

// No sampler goes this deep, so only a damaged recording loses its outermost frames.
enum {
    MAX_DEPTH = 2048
};

static const char NO_NAME[] = "[unknown]";

// A row of `stack`, with the functions at its frame, outermost first.
typedef struct Link {
    RowId id;
    const struct Link *caller;
    const GPtrArray *functions;
} Link;

typedef struct {
    RowId id;
    GPtrArray *functions;
} Site;

typedef struct {
    RowId id;
    const char *name;
    const char *key;
    const char *kind;
} SampledTenant;

typedef struct {
    RowId id;
    const char *name;
    const char *container;
    bool is_idle;
} SampledProcess;

typedef struct {
    const SampledTenant *tenant;
    const SampledProcess *process;
    const char *space;
    RowId stack;
    int64_t count;
    bool keeps_idle;
} Sampled;

struct Stacks {
    Recording *recording;
    bool keeps_idle;
    sqlite3_stmt *tenant_query;
    sqlite3_stmt *process_query;
    sqlite3_stmt *link_query;
    sqlite3_stmt *site_query;
    GStringChunk *texts;
    GHashTable *frames;    // of NamedFrame
    GHashTable *tenants;   // of SampledTenant, by id
    GHashTable *processes; // of SampledProcess, likewise
    GHashTable *sites;     // of Site
    GHashTable *links;     // of Link
    GArray *samples;
    const NamedFrame *unfolded[MAX_DEPTH + 1];
};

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

// Steps QUERY to its first row for ID. With none, or at a fault, all its columns are null.
static bool look_up(Stacks *stacks, sqlite3_stmt *query, RowId id, GError **fault)
{
    sqlite3_reset(query);
    sqlite3_bind_int64(query, 1, id);
    return recording_next(stacks->recording, query, fault);
}

static const Site *load_site(Stacks *stacks, RowId id, GError **error)
{
    Site *site = g_hash_table_lookup(stacks->sites, &id);
    if (site)
        return site;
    site = g_new(Site, 1);
    *site = (Site){ id, g_ptr_array_sized_new(1) };
    g_hash_table_add(stacks->sites, site);

    GError *fault = NULL;
    sqlite3_stmt *query = stacks->site_query;
    for (bool has_row = look_up(stacks, query, id, &fault); has_row;
         has_row = recording_next(stacks->recording, query, &fault))
        add_site_function(stacks, site, query);
    return ended_without(fault, error) ? site : NULL;
}

static bool is_in(const Link *link, const char *prefix)
{
    const NamedFrame *outermost = link->functions->len ? link->functions->pdata[0] : NULL;
    return outermost && strncmp(outermost->function, prefix, strlen(prefix)) == 0;
}

// glibc calls main() with other things in the frame pointer's register, so a chain may go on into a
// table of function pointers. Only the name shows it: that function has just one true caller.
static void set_caller(Link *link, const Link *caller)
{
    bool is_stray = is_in(link, "__libc_start_call_main") && !is_in(caller, "__libc_start_main") &&
                    !is_in(caller, "[truncated]");
    link->caller = is_stray ? NULL : caller;
}

// Loads the stack and those of its callers. A link that is missing ends the stack.
static bool load_links(Stacks *stacks, RowId id, GError **error)
{
    for (Link *callee = NULL; id > 0;) {
        Link *link = g_hash_table_lookup(stacks->links, &id);
        RowId caller = 0;
        if (!link) {
            GError *fault = NULL;
            if (!look_up(stacks, stacks->link_query, id, &fault))
                return ended_without(fault, error);
            caller = sqlite3_column_int64(stacks->link_query, 0);
            RowId frame = sqlite3_column_int64(stacks->link_query, 1);
            sqlite3_reset(stacks->link_query);
            const Site *site = load_site(stacks, frame, error);
            if (!site)
                return false;
            link = g_memdup2(&(Link){ id, NULL, site->functions }, sizeof(Link));
            g_hash_table_add(stacks->links, link);
        }
        if (callee)
            set_caller(callee, link);
        callee = link;
        id = caller < id ? caller : 0;
    }
    return true;
}

static const char *intern_name(Stacks *stacks, sqlite3_stmt *query, int column)
{
    return intern(stacks, column_text(query, column) ?: NO_NAME);
}

static const SampledTenant *load_tenant(Stacks *stacks, RowId id, GError **error)
{
    SampledTenant *tenant = g_hash_table_lookup(stacks->tenants, &id);
    if (tenant)
        return tenant;
    GError *fault = NULL;
    sqlite3_stmt *query = stacks->tenant_query;
    look_up(stacks, query, id, &fault);
    tenant = g_new(SampledTenant, 1);
    *tenant = (SampledTenant){ id, intern_name(stacks, query, 0), intern_name(stacks, query, 1),
                               intern_name(stacks, query, 2) };
    g_hash_table_add(stacks->tenants, tenant);
    sqlite3_reset(query);
    return ended_without(fault, error) ? tenant : NULL;
}

static const SampledProcess *load_process(Stacks *stacks, RowId id, GError **error)
{
    SampledProcess *process = g_hash_table_lookup(stacks->processes, &id);
    if (process)
        return process;
    GError *fault = NULL;
    sqlite3_stmt *query = stacks->process_query;
    look_up(stacks, query, id, &fault);
    process = g_new(SampledProcess, 1);
    *process =
        (SampledProcess){ id, intern_name(stacks, query, 0), intern(stacks, column_text(query, 1)),
                          sqlite3_column_int(query, 2) };
    g_hash_table_add(stacks->processes, process);
    sqlite3_reset(query);
    return ended_without(fault, error) ? process : NULL;
}

static bool load_sample(Stacks *stacks, const SampleKey *key, Sampled *sampled, GError **error)
{
    *sampled = (Sampled){
        .tenant = load_tenant(stacks, key->tenant, error),
        .space = intern(stacks, key->space),
        .stack = key->stack,
        .keeps_idle = key->keeps_idle || stacks->keeps_idle,
    };
    sampled->process = sampled->tenant ? load_process(stacks, key->process, error) : NULL;
    return sampled->process && load_links(stacks, key->stack, error);
}

static bool load_samples(Stacks *stacks, const char *sql, GError **error)
{
    enum {
        TENANT,
        PROCESS,
        SPACE,
        STACK,
        COUNT
    };
    g_autoptr(sqlite3_stmt) query = recording_query(stacks->recording, sql, NULL, 0, error);
    if (!query)
        return false;
    GError *fault = NULL;
    while (recording_next(stacks->recording, query, &fault)) {
        SampleKey key = { sqlite3_column_int64(query, TENANT), sqlite3_column_int64(query, PROCESS),
                          sqlite3_column_int64(query, STACK), column_text(query, SPACE) };
        Sampled sampled;
        if (!load_sample(stacks, &key, &sampled, error))
            return false;
        sampled.count = sqlite3_column_int64(query, COUNT);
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

static GHashTable *new_rows_by_id(GDestroyNotify free_row)
{
    return g_hash_table_new_full(g_int64_hash, g_int64_equal, free_row, NULL);
}

static bool prepare(Stacks *stacks, sqlite3_stmt **query, const char *sql, GError **error)
{
    *query = recording_query(stacks->recording, sql, NULL, 0, error);
    return *query;
}

Stacks *stacks_new_empty(Analysis *analysis, GError **error)
{
    const Filter *filter = analysis_filter(analysis);
    g_autoptr(Stacks) stacks = g_new(Stacks, 1);
    *stacks = (Stacks){
        .recording = analysis_recording(analysis),
        .keeps_idle = filter->includes_idle || filter->victim || filter->process,
        .texts = g_string_chunk_new(65536),
        .frames = g_hash_table_new_full(hash_frame, frames_equal, g_free, NULL),
        .tenants = new_rows_by_id(g_free),
        .processes = new_rows_by_id(g_free),
        .sites = new_rows_by_id(free_site),
        .links = new_rows_by_id(g_free),
        .samples = g_array_new(false, false, sizeof(Sampled)),
    };
    bool is_ready =
        prepare(stacks, &stacks->tenant_query, "SELECT name, key, kind FROM tenant WHERE id = ?",
                error) &&
        prepare(stacks, &stacks->process_query,
                "SELECT name, container, host_pid = 0 FROM process WHERE id = ?", error) &&
        prepare(stacks, &stacks->link_query, "SELECT caller, frame FROM stack WHERE id = ?",
                error) &&
        prepare(stacks, &stacks->site_query, stack_frame_sql, error);
    return is_ready ? g_steal_pointer(&stacks) : NULL;
}

static Stacks *load_stacks(Analysis *analysis, const char *samples_sql, GError **error)
{
    g_autoptr(Stacks) stacks = stacks_new_empty(analysis, error);
    return stacks && load_samples(stacks, samples_sql, error) ? g_steal_pointer(&stacks) : NULL;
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
    sqlite3_finalize(stacks->tenant_query);
    sqlite3_finalize(stacks->process_query);
    sqlite3_finalize(stacks->link_query);
    sqlite3_finalize(stacks->site_query);
    g_string_chunk_free(stacks->texts);
    g_hash_table_unref(stacks->frames);
    g_hash_table_unref(stacks->tenants);
    g_hash_table_unref(stacks->processes);
    g_hash_table_unref(stacks->sites);
    g_hash_table_unref(stacks->links);
    g_array_unref(stacks->samples);
    g_free(stacks);
}

static bool is_guest(const char *space)
{
    return space && g_str_has_prefix(space, "guest-");
}

// Leaves of an idle CPU's stack only the handler of an interrupt, if it has one.
static void drop_idling(Stacks *stacks, NamedStack *stack)
{
    static const char *const handlers[] = { "__do_softirq", "handle_softirqs", "handle_irq_event",
                                            "hrtimer_interrupt", NULL };
    for (; stack->depth > 0 && !g_strv_contains(handlers, stack->frames[0]->function);
         stack->depth--)
        stack->frames++;
    stack->process = intern(stacks, "[interrupts]");
}

// Fills the frames backwards from MAX_DEPTH, and leaves the place after that for a stand-in.
static NamedStack unfold(Stacks *stacks, const Sampled *sampled)
{
    const NamedFrame **frames = stacks->unfolded;
    unsigned first = MAX_DEPTH, end = MAX_DEPTH;
    const Link *link = g_hash_table_lookup(stacks->links, &sampled->stack);
    for (unsigned steps = 0; link && steps < MAX_DEPTH; steps++) {
        for (unsigned i = link->functions->len; i-- > 0 && first > 0;)
            frames[--first] = link->functions->pdata[i];
        link = link->caller;
    }
    // A guest's time must never pass for that of the host code that entered it.
    if (first == end || (is_guest(sampled->space) && !is_guest(frames[end - 1]->space)))
        frames[end++] = intern_frame(stacks, sampled->space, NULL, NULL, false);

    NamedStack stack = {
        .tenant = sampled->tenant->name,
        .tenant_key = sampled->tenant->key,
        .kind = sampled->tenant->kind,
        .container = sampled->process->container,
        .process = sampled->process->name,
        .frames = frames + first,
        .depth = end - first,
        .count = sampled->count,
    };
    if (sampled->process->is_idle && !sampled->keeps_idle)
        drop_idling(stacks, &stack);
    return stack;
}

void stacks_foreach(Stacks *stacks, StackFunc *visit, void *data)
{
    for (unsigned i = 0; i < stacks->samples->len; i++) {
        NamedStack stack = unfold(stacks, &g_array_index(stacks->samples, Sampled, i));
        if (stack.depth > 0)
            visit(&stack, data);
    }
}

bool stacks_name(Stacks *stacks, const SampleKey *key, NamedStack *named, GError **error)
{
    Sampled sampled;
    if (!load_sample(stacks, key, &sampled, error))
        return false;
    *named = unfold(stacks, &sampled);
    return true;
}

static bool warn_of_unsampled(Analysis *analysis, Table *table, GError **error)
{
    g_autoptr(Table) guests = analysis_select(analysis, unsampled_guests_sql, NULL, 0, error);
    for (size_t row = 0; guests && row < table_length(guests); row++)
        table_warn(table,
                   "%s ran guest code for %s, but these samples see no guest addresses, so that "
                   "time is missing or looks like the host's" HINT
                   "sample with the default event, on a kernel with BTF for its KVM module",
                   table_text(guests, row, "name") ?: "a VM",
                   units_duration(table_real(guests, row, "guest_ns")).text);
    return guests;
}

static bool warn_of_cut_stacks(Analysis *analysis, Table *table, GError **error)
{
    g_autoptr(Table) cut = analysis_select(analysis, cut_stacks_sql, NULL, 0, error);
    if (cut && table_length(cut) > 0)
        table_warn(
            table,
            "%.0f%% of the host's user stacks were cut short, so callers' totals are low" HINT
            "they begin at [truncated]; --call-graph fp cuts programs that have no frame pointers",
            table_real(cut, 0, "percent"));
    return cut;
}

bool stacks_warn(Analysis *analysis, Table *table, GError **error)
{
    return warn_of_unsampled(analysis, table, error) && warn_of_cut_stacks(analysis, table, error);
}
