#include "symbols/unwinder.h"

#include "symbols/reply.h"
#include "symbols/stack_walk.h"

#include <unistd.h>

enum {
    // A full cache starts afresh. It then holds about 8 MiB.
    MAX_ADDRESSES = 200000,
    MAX_RULES = 32768, // that differ
    MAX_FILES = 8192,
    WALKS_AT_ONCE = 256,
    MAX_ROUNDS = 64,    // of requests, for those walks
    MAX_FORESEEN = 128, // addresses, of one walk in one round
};

typedef struct {
    FileIdentity identity;
    GHashTable *rules;   // by offset
    GArray *wanted;      // the offsets to ask for in this round, or NULL
    uint64_t failed_run; // the last in which it could not be read
} RuleFile;

struct Unwinder {
    Sandbox *sandbox;
    pid_t child;       // that gave the rules. One that has died may have been taken over
    GHashTable *files; // of RuleFile
    GHashTable *rules; // as a set: most addresses share a few
    size_t addresses;
    uint64_t run;
    const CodeFinder *finder; // of this run
};

typedef struct {
    UnwindTask *task;
    StackWalk stack;
    CodeMapping mapping; // of the last address
    RuleFile *file;      // of that mapping; may be NULL
    bool has_waited;
} Walk;

// These stand for a rule that has been asked for, and for code with no file to ask about.
static const UnwindRule awaited, unread = { .kind = RULE_NONE, .precedes_return = true };

static guint hash_rule(const void *rule)
{
    guint hash = 0;
    for (size_t i = 0; i < sizeof(UnwindRule); i++)
        hash = hash * 257 + ((const uint8_t *)rule)[i];
    return hash;
}

static gboolean is_same_rule(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(UnwindRule)) == 0;
}

static void rule_file_free(void *data)
{
    g_hash_table_unref(((RuleFile *)data)->rules);
    g_free(data);
}

Unwinder *unwinder_new(Sandbox *sandbox)
{
    Unwinder *unwinder = g_new0(Unwinder, 1);
    unwinder->sandbox = sandbox;
    unwinder->files =
        g_hash_table_new_full(file_identity_hash, file_identity_equal, rule_file_free, NULL);
    unwinder->rules = g_hash_table_new_full(hash_rule, is_same_rule, g_free, NULL);
    return unwinder;
}

void unwinder_free(Unwinder *unwinder)
{
    g_hash_table_unref(unwinder->files);
    g_hash_table_unref(unwinder->rules);
    g_free(unwinder);
}

static void empty_file(void *file, G_GNUC_UNUSED void *value, G_GNUC_UNUSED void *data)
{
    g_hash_table_remove_all(((RuleFile *)file)->rules);
}

static void forget_rules(Unwinder *unwinder)
{
    g_hash_table_foreach(unwinder->files, empty_file, NULL);
    g_hash_table_remove_all(unwinder->rules);
    unwinder->addresses = 0;
}

static RuleFile *get_file(Unwinder *unwinder, const FileIdentity *identity)
{
    if (file_identity_equal(identity, &(FileIdentity){ 0 }))
        return NULL;
    RuleFile *file = g_hash_table_lookup(unwinder->files, identity);
    if (!file) {
        file = g_memdup2(&(RuleFile){ *identity, g_hash_table_new(NULL, NULL) }, sizeof *file);
        g_hash_table_add(unwinder->files, file);
    }
    return file;
}

static bool is_in(const CodeMapping *mapping, uint64_t address)
{
    return address >= mapping->start && address < mapping->end;
}

// If the rule is not at hand, it is `awaited`, and will be asked for in this round.
static const UnwindRule *find_rule(const Unwinder *unwinder, const Walk *walk, uint64_t address)
{
    RuleFile *file = walk->file;
    uint64_t offset = address - walk->mapping.start + walk->mapping.file_offset;
    const UnwindRule *rule =
        file ? g_hash_table_lookup(file->rules, GSIZE_TO_POINTER(offset)) : &unread;
    if (rule || file->failed_run == unwinder->run)
        return rule ?: &unread;
    file->wanted = file->wanted ?: g_array_new(false, false, sizeof offset);
    g_array_append_val(file->wanted, offset);
    g_hash_table_insert(file->rules, GSIZE_TO_POINTER(offset), (void *)&awaited);
    return &awaited;
}

// Asks too for all that may be a return address in this file, or each frame would take a round.
static void foresee(const Unwinder *unwinder, const Walk *walk)
{
    const StackWalk *stack = &walk->stack;
    unsigned count = 0;
    for (uint64_t at = stack->registers[USER_SP], word;
         count < MAX_FORESEEN && stack_walk_read(stack, at, &word);
         at += (uint64_t)stack_walk_word_bytes(stack))
        count += is_in(&walk->mapping, word - 1) && find_rule(unwinder, walk, word - 1) == &awaited;
    Chain chain = stack->state->chain;
    for (size_t i = 1; count < MAX_FORESEEN && i < chain.depth; i++) {
        uint64_t call = chain.addresses[i] - 1;
        count += is_in(&walk->mapping, call) && find_rule(unwinder, walk, call) == &awaited;
    }
}

// Goes as far as the rules at hand allow. Returns whether it waits for another.
static bool advance(Unwinder *unwinder, Walk *walk)
{
    for (;;) {
        uint64_t address = stack_walk_address(&walk->stack);
        if (!is_in(&walk->mapping, address)) {
            if (!unwinder->finder->find(walk->task->process, address, &walk->mapping))
                return false;
            walk->file = get_file(unwinder, &walk->mapping.identity);
        }
        const UnwindRule *rule = find_rule(unwinder, walk, address);
        if (rule == &awaited)
            break;
        if (!stack_walk_step(&walk->stack, &walk->mapping, rule))
            return false;
    }
    // Most walks lack only the rule of the sampled instruction.
    if (walk->has_waited)
        foresee(unwinder, walk);
    walk->has_waited = true;
    return true;
}

static GVariant *ask(Unwinder *unwinder, const Walk *walk, const GArray *offsets)
{
    const CodeFinder *finder = unwinder->finder;
    int fd = finder->open(walk->task->process, &walk->mapping, (const uint64_t *)offsets->data,
                          offsets->len);
    if (fd < 0)
        return NULL;
    g_autoptr(GError) error = NULL;
    GVariant *request = g_variant_new_fixed_array(G_VARIANT_TYPE_UINT64, offsets->data,
                                                  offsets->len, sizeof(uint64_t));
    GVariant *reply = sandbox_ask(unwinder->sandbox, REQUEST_UNWIND, request, &fd, 1, &error);
    close(fd);
    if (reply)
        unwinder->child = unwinder->child ?: unwinder->sandbox->pid;
    else
        finder->refuse(walk->task->process, &walk->mapping, error);
    return reply;
}

static UnwindRule *intern_rule(Unwinder *unwinder, UnwindRule rule)
{
    UnwindRule *known = g_hash_table_lookup(unwinder->rules, &rule);
    if (!known)
        g_hash_table_add(unwinder->rules, known = g_memdup2(&rule, sizeof rule));
    return known;
}

// Gets all the rules that are wanted from the file that the walk waits for.
static void fetch_rules(Unwinder *unwinder, const Walk *walk)
{
    RuleFile *file = walk->file;
    g_autoptr(GArray) offsets = g_steal_pointer(&file->wanted);
    if (!offsets)
        return;
    g_autoptr(GVariant) reply = ask(unwinder, walk, offsets);
    for (unsigned i = 0; i < offsets->len; i++) {
        void *key = GSIZE_TO_POINTER(g_array_index(offsets, uint64_t, i));
        if (reply)
            g_hash_table_insert(file->rules, key, intern_rule(unwinder, reply_read_rule(reply, i)));
        else
            g_hash_table_remove(file->rules, key);
    }
    if (reply)
        unwinder->addresses += offsets->len;
    else
        file->failed_run = unwinder->run;
}

static void run_walks(Unwinder *unwinder, Walk *walks, size_t count)
{
    for (int round = 0; count; round++) {
        size_t waiting = 0;
        for (Walk *walk = walks; walk < walks + count; walk++) {
            if (round < MAX_ROUNDS && advance(unwinder, walk))
                walks[waiting++] = *walk;
            else
                walk->task->result = stack_walk_end(&walk->stack);
        }
        count = waiting;
        if (unwinder->addresses > MAX_ADDRESSES || g_hash_table_size(unwinder->rules) > MAX_RULES)
            forget_rules(unwinder);
        for (size_t i = 0; i < count; i++)
            fetch_rules(unwinder, &walks[i]);
    }
}

void unwinder_run(Unwinder *unwinder, const CodeFinder *finder, UnwindTask *tasks, size_t count)
{
    unwinder->finder = finder;
    unwinder->run++;
    g_autofree Walk *walks = g_new(Walk, MIN(count, WALKS_AT_ONCE));
    for (size_t done = 0; done < count; done += WALKS_AT_ONCE) {
        if ((unwinder->child && unwinder->child != unwinder->sandbox->pid) ||
            g_hash_table_size(unwinder->files) > MAX_FILES) {
            forget_rules(unwinder);
            g_hash_table_remove_all(unwinder->files);
            unwinder->child = 0;
        }
        size_t some = MIN(count - done, WALKS_AT_ONCE);
        for (size_t i = 0; i < some; i++) {
            walks[i] = (Walk){ &tasks[done + i] };
            stack_walk_begin(&walks[i].stack, tasks[done + i].state);
        }
        run_walks(unwinder, walks, some);
    }
}
