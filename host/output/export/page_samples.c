#include "host/output/export/page_samples.h"

#include "host/output/export/flame.h"

#include <inttypes.h>

extern const char page_samples_sql[];

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

enum {
    MAX_NODES = 200000
};

// A stack that was sampled in any step. Naming is the costly part, so it is done once for each.
typedef struct {
    SampleKey key;
    int64_t weight;
    const FlameNode *leaf; // NULL if it is left out as idle
    unsigned node;         // in the page, or 0
} Sampled;

typedef struct {
    unsigned victim;
    unsigned node; // the stack's, once the tree is built
    Sampled *sampled;
    int64_t count;
} Count;

struct PageSamples {
    Analysis *analysis;
    PageTexts *texts;
    GHashTable *by_key;
    GPtrArray *sampled;
    GPtrArray *steps; // for each, an array of Count
};

// The tree as the page gets it.
typedef struct {
    PageTexts *texts;
    GHashTable *label_numbers; // by frame, or by the node of a tenant or process
    GHashTable *thin_nodes;    // by the parent's number and the label's
    GString *labels;
    GString *nodes;
    unsigned count;
} Tree;

static guint hash_key(const void *data)
{
    const SampleKey *key = data;
    return (guint)((key->tenant * UINT64_C(31) + key->process) * 1000003 + key->stack);
}

static gboolean keys_equal(const void *first, const void *second)
{
    const SampleKey *a = first, *b = second;
    return a->tenant == b->tenant && a->process == b->process && a->stack == b->stack &&
           a->space == b->space && a->keeps_idle == b->keeps_idle;
}

PageSamples *page_samples_new(Analysis *analysis, PageTexts *texts)
{
    PageSamples *samples = g_new(PageSamples, 1);
    *samples = (PageSamples){ analysis, texts, g_hash_table_new(hash_key, keys_equal),
                              g_ptr_array_new_with_free_func(g_free),
                              g_ptr_array_new_with_free_func((GDestroyNotify)g_array_unref) };
    return samples;
}

void page_samples_free(PageSamples *samples)
{
    g_hash_table_unref(samples->by_key);
    g_ptr_array_unref(samples->sampled);
    g_ptr_array_unref(samples->steps);
    g_free(samples);
}

static Count read_count(PageSamples *samples, sqlite3_stmt *query)
{
    enum {
        VICTIM,
        TENANT,
        PROCESS,
        SPACE,
        STACK,
        COUNT
    };
    Sampled wanted = {
        .key.tenant = sqlite3_column_int64(query, TENANT),
        .key.process = sqlite3_column_int64(query, PROCESS),
        .key.stack = sqlite3_column_int64(query, STACK),
        .key.space = g_intern_string((const char *)sqlite3_column_text(query, SPACE)),
        .key.keeps_idle = sqlite3_column_type(query, VICTIM) != SQLITE_NULL,
    };
    Count count = {
        .victim =
            page_texts_number(samples->texts, (const char *)sqlite3_column_text(query, VICTIM)),
        .sampled = g_hash_table_lookup(samples->by_key, &wanted),
        .count = sqlite3_column_int64(query, COUNT),
    };
    if (!count.sampled) {
        count.sampled = g_memdup2(&wanted, sizeof(wanted));
        g_hash_table_add(samples->by_key, count.sampled);
        g_ptr_array_add(samples->sampled, count.sampled);
    }
    return count;
}

bool page_samples_add_step(PageSamples *samples, unsigned weight, GError **error)
{
    Recording *recording = analysis_recording(samples->analysis);
    g_autoptr(sqlite3_stmt) query = recording_query(recording, page_samples_sql, NULL, 0, error);
    if (!query)
        return false;
    GArray *counts = g_array_new(false, false, sizeof(Count));
    g_ptr_array_add(samples->steps, counts);
    GError *fault = NULL;
    while (recording_next(recording, query, &fault)) {
        Count count = read_count(samples, query);
        count.sampled->weight += count.count * weight;
        g_array_append_val(counts, count);
    }
    return ended_without(fault, error);
}

static int by_key(const void *first, const void *second)
{
    const SampleKey *a = *(const SampleKey *const *)first, *b = *(const SampleKey *const *)second;
    return COMPARE(a->tenant, b->tenant) ?: COMPARE(a->process, b->process) ?: COMPARE(a->stack, b->stack);
}

// In this order, one stack has most of its frames in common with the next.
static bool name_stacks(PageSamples *samples, Stacks *stacks, Flame *flame, GError **error)
{
    g_ptr_array_sort(samples->sampled, by_key);
    for (unsigned i = 0; i < samples->sampled->len; i++) {
        Sampled *sampled = samples->sampled->pdata[i];
        NamedStack stack;
        if (!stacks_name(stacks, &sampled->key, &stack, error))
            return false;
        stack.count = sampled->weight;
        sampled->leaf = stack.depth ? flame_add(flame, &stack) : NULL;
    }
    return true;
}

static bool is_thin(const FlameNode *node, int64_t least)
{
    return node->frame && node->total < least;
}

static int64_t find_least(const GPtrArray *nodes)
{
    for (int64_t least = 1;; least *= 2) {
        unsigned count = 0;
        for (unsigned i = 0; i < nodes->len; i++) {
            const FlameNode *node = nodes->pdata[i];
            count += node->frame && !is_thin(node, least);
        }
        if (count <= MAX_NODES || least > INT64_MAX / 2)
            return least;
    }
}

static unsigned number_label(Tree *tree, const FlameNode *node)
{
    const NamedFrame *frame = node->frame;
    void *identity = frame ? (void *)frame : (void *)node, *number;
    if (g_hash_table_lookup_extended(tree->label_numbers, identity, NULL, &number))
        return GPOINTER_TO_UINT(number);
    number = GUINT_TO_POINTER(g_hash_table_size(tree->label_numbers));
    g_hash_table_insert(tree->label_numbers, identity, number);
    const char *space = frame                ? frame->space
                        : node->tenant_key   ? "tenant"
                        : node->is_container ? "container"
                                             : "process";
    unsigned name = page_texts_number(tree->texts, node->name);
    unsigned where = page_texts_number(tree->texts, frame ? frame->module : node->tenant_key);
    g_string_append_printf(tree->labels, "%s%u,%u,%u,%d", number ? "," : "", name,
                           page_texts_number(tree->texts, space), where,
                           frame && frame->is_inferred);
    return GPOINTER_TO_UINT(number);
}

static unsigned add_node(Tree *tree, unsigned parent, const FlameNode *node)
{
    tree->count++;
    g_string_append_printf(tree->nodes, "%s%u,%u", tree->nodes->len ? "," : "",
                           tree->count - parent, number_label(tree, node));
    return tree->count;
}

static unsigned add_thin_node(Tree *tree, unsigned parent, const FlameNode *node)
{
    // A pointer is hashed by its low half, so both numbers have a part in that.
    uint64_t label = number_label(tree, node);
    void *key = GSIZE_TO_POINTER(label << 32 | (uint32_t)(label * 1000003 + parent));
    unsigned number = GPOINTER_TO_UINT(g_hash_table_lookup(tree->thin_nodes, key));
    if (!number) {
        number = add_node(tree, parent, node);
        g_hash_table_insert(tree->thin_nodes, key, GUINT_TO_POINTER(number));
    }
    return number;
}

// Thin callers give way to one frame that stands for them. The function that ran always stays, so
// that its own samples are exact in any step.
static void build_tree(Tree *tree, PageSamples *samples, const GPtrArray *nodes, int64_t least)
{
    static const NamedFrame rare = { .space = "rare", .function = "[rare callers]" };
    const FlameNode gap = { .name = rare.function, .frame = &rare };
    // By a node's index: its number, or if it is thin, that of its nearest caller which is not.
    g_autofree unsigned *numbers = g_new0(unsigned, nodes->len + 1);
    for (unsigned i = 0; i < nodes->len; i++) {
        const FlameNode *node = nodes->pdata[i];
        unsigned parent = numbers[node->parent->index];
        numbers[node->index] = is_thin(node, least) ? parent : add_node(tree, parent, node);
    }
    for (unsigned i = 0; i < samples->sampled->len; i++) {
        Sampled *sampled = samples->sampled->pdata[i];
        if (!sampled->leaf)
            continue;
        sampled->node = numbers[sampled->leaf->index];
        if (is_thin(sampled->leaf->parent, least))
            sampled->node = add_thin_node(tree, sampled->node, &gap);
        if (is_thin(sampled->leaf, least))
            sampled->node = add_thin_node(tree, sampled->node, sampled->leaf);
    }
}

static int by_victim_and_node(const void *first, const void *second)
{
    const Count *a = first, *b = second;
    return COMPARE(a->victim, b->victim) ?: COMPARE(a->node, b->node);
}

static void write_step(FILE *out, GArray *counts)
{
    Count *all = (Count *)counts->data;
    for (unsigned i = 0; i < counts->len; i++)
        all[i].node = all[i].sampled->node;
    g_array_sort(counts, by_victim_and_node);
    const Count *last = NULL;
    for (unsigned i = 0; i < counts->len;) {
        const Count *first = &all[i];
        int64_t count = 0;
        for (; i < counts->len && by_victim_and_node(first, &all[i]) == 0; i++)
            count += all[i].count;
        if (!first->node)
            continue;
        bool goes_on = last && last->victim == first->victim;
        if (!goes_on)
            fprintf(out, "%s[%u", last ? "]," : "", first->victim);
        fprintf(out, ",%u,%" PRId64, first->node - (goes_on ? last->node : 0), count);
        last = first;
    }
    fputs(last ? "]" : "", out);
}

bool page_samples_write(PageSamples *samples, FILE *out, GError **error)
{
    g_autoptr(Stacks) stacks = stacks_new_empty(samples->analysis, error);
    g_autoptr(Flame) flame = flame_new_empty();
    if (!stacks || !name_stacks(samples, stacks, flame, error))
        return false;
    int64_t least = find_least(flame_nodes(flame));
    g_autoptr(GHashTable) label_numbers = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) thin_nodes = g_hash_table_new(NULL, NULL);
    g_autoptr(GString) labels = g_string_new(NULL);
    g_autoptr(GString) nodes = g_string_new(NULL);
    build_tree(&(Tree){ samples->texts, label_numbers, thin_nodes, labels, nodes }, samples,
               flame_nodes(flame), least);

    fprintf(out, "{\"least\": %" PRId64 ", \"labels\": [%s],\n\"nodes\": [%s],\n\"steps\": [",
            least, labels->str, nodes->str);
    for (unsigned i = 0; i < samples->steps->len; i++) {
        fputs(i ? ",\n[" : "[", out);
        write_step(out, samples->steps->pdata[i]);
        fputc(']', out);
    }
    fputs("]}", out);
    return true;
}
