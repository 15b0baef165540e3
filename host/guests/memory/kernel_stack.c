#include "host/guests/memory/kernel_stack.h"

#include "host/guests/memory/call_sites.h"
#include "host/guests/memory/orc.h"

#define KERNEL_CODE_START 0xffffffff80000000ULL

enum {
    WORD = sizeof(uint64_t),
    USER_PRIVILEGE = 3,
    MAX_CHAINS_TRIED = 16,
};

struct KernelUnwinder {
    OrcRules *rules;
    CallSites *sites; // only once a sample has come without its stack pointer
};

typedef struct {
    KernelUnwinder *unwinder;
    KernelReader *reader;
    const GuestWalk *walk;
    bool checks_calls;
} Unwinding;

typedef enum {
    STEP_LOST,
    STEP_TAKEN,
    STEP_AT_ENTRY,
} Step;

KernelUnwinder *kernel_unwinder_new(KernelReader *reader)
{
    KernelUnwinder unwinder = { orc_rules_new(reader) };
    return unwinder.rules ? g_memdup2(&unwinder, sizeof unwinder) : NULL;
}

void kernel_unwinder_free(KernelUnwinder *unwinder)
{
    orc_rules_free(unwinder->rules);
    g_clear_pointer(&unwinder->sites, call_sites_free);
    g_free(unwinder);
}

static bool load(const GuestWalk *walk, uint64_t address, __u64 *word)
{
    for (GuestCopyKind kind = 0; kind < COPY_USER_STACK; kind++) {
        const GuestCopy *copy = &walk->copies[kind];
        if (copy->size >= WORD && address - copy->start <= copy->size - WORD) {
            memcpy(word, walk->bytes + copy->offset + (address - copy->start), WORD);
            return true;
        }
    }
    return false;
}

// The code that takes an interrupt marks its frame pointer, and points it at the saved registers.
static OrcRule follow_frame_pointer(const GuestWalk *walk, const GuestRegisters *at)
{
    uint64_t below_top = walk->task_stack + GUEST_STACK_BYTES - at->sp;
    if (below_top <= PT_REGS_BYTES + FRED_PADDING + WORD)
        return (OrcRule){ .type = ORC_OUTERMOST };
    if (at->bp & 1)
        return (OrcRule){ -1, ORC_FROM_BP, ORC_REGS, .bp_base = ORC_UNCHANGED,
                          .is_interrupt = true };
    return (OrcRule){ 2 * WORD, ORC_FROM_BP, ORC_CALL, -2 * WORD, ORC_FROM_FRAME };
}

// 0 if it cannot be told.
static uint64_t find_frame(const GuestWalk *walk, OrcRule rule, const GuestRegisters *at)
{
    __u64 word = 0;
    switch (rule.frame_base) {
    case ORC_FROM_SP:
        return at->sp + rule.frame_offset;
    case ORC_FROM_BP:
        return at->bp + rule.frame_offset;
    case ORC_THROUGH_SP:
        return load(walk, at->sp, &word) ? word + rule.frame_offset : 0;
    case ORC_THROUGH_BP:
        return load(walk, at->bp + rule.frame_offset, &word) ? word : 0;
    default:
        return 0;
    }
}

// A frame pointer that is lost matters only if a later rule needs it.
static void restore_bp(const GuestWalk *walk, OrcRule rule, uint64_t frame, GuestRegisters *at)
{
    uint64_t saved = (rule.bp_base == ORC_FROM_BP ? at->bp : frame) + rule.bp_offset;
    if (rule.bp_base != ORC_UNCHANGED && !load(walk, saved, &at->bp))
        at->bp = 0;
}

static Step leave_interrupt(const GuestWalk *walk, OrcRule rule, uint64_t frame, GuestRegisters *at)
{
    uint64_t saved = rule.type == ORC_IRET ? frame - PT_REGS_IP : frame;
    __u64 cs;
    if (!load(walk, saved + PT_REGS_CS, &cs) || !load(walk, saved + PT_REGS_IP, &at->ip) ||
        !load(walk, saved + PT_REGS_SP, &at->sp) ||
        (rule.type == ORC_REGS && !load(walk, saved + PT_REGS_BP, &at->bp)))
        return STEP_LOST;
    return (cs & USER_PRIVILEGE) == USER_PRIVILEGE ? STEP_AT_ENTRY : STEP_TAKEN;
}

// Moves AT to the caller, or to the code that was interrupted.
static Step take_step(const Unwinding *unwinding, OrcRule rule, GuestRegisters *at)
{
    const GuestWalk *walk = unwinding->walk;
    if (rule.type == ORC_NO_TABLE)
        rule = follow_frame_pointer(walk, at);
    if (rule.type < ORC_CALL)
        return rule.type == ORC_OUTERMOST ? STEP_AT_ENTRY : STEP_LOST;
    uint64_t frame = find_frame(walk, rule, at), callee = at->ip;
    restore_bp(walk, rule, frame, at);
    Step step = STEP_TAKEN;
    if (rule.type != ORC_CALL) {
        step = leave_interrupt(walk, rule, frame, at);
    } else {
        bool goes_back = at->sp - frame < GUEST_STACK_BYTES;
        at->sp = frame;
        if (goes_back || !load(walk, frame - WORD, &at->ip) ||
            (unwinding->checks_calls &&
             call_sites_judge(unwinding->unwinder->sites, unwinding->reader, at->ip, callee) ==
                 CALL_LEADS_ELSEWHERE))
            return STEP_LOST;
    }
    at->ip -= !rule.is_interrupt;
    return step;
}

// Returns whether the stack is whole. A word that is not code ends it, and is not kept. In a kernel
// with ORC a frame pointer is a guess, which only reaching the entry bears out.
static bool unwind_from(const Unwinding *unwinding, GuestRegisters at, KernelStack *stack)
{
    unsigned sure = MAX_KERNEL_FRAMES;
    Step step = STEP_TAKEN;
    for (stack->depth = 0; step == STEP_TAKEN && stack->depth < MAX_KERNEL_FRAMES;) {
        OrcRule rule = orc_rules_find(unwinding->unwinder->rules, unwinding->reader, at.ip);
        if (rule.type == ORC_NOT_CODE && stack->depth)
            break;
        stack->frames[stack->depth++] = at.ip;
        if (rule.type == ORC_NO_TABLE && unwinding->reader->kernel->orc.count)
            sure = MIN(sure, stack->depth);
        step = take_step(unwinding, rule, &at);
    }
    if (step == STEP_AT_ENTRY)
        return true;
    stack->depth = MIN(stack->depth, sure);
    stack->frames[stack->depth++] = 0;
    return false;
}

// Leaves in STACK the sampled frame, a gap, and the outer frames that it shares with OTHER.
static void keep_shared(KernelStack *stack, const KernelStack *other)
{
    unsigned shared = 0, most = MIN(stack->depth, other->depth) - 1;
    while (shared < most &&
           stack->frames[stack->depth - 1 - shared] == other->frames[other->depth - 1 - shared])
        shared++;
    memmove(stack->frames + 2, stack->frames + stack->depth - shared, shared * WORD);
    stack->frames[1] = 0;
    stack->depth = 2 + shared;
}

// Without a stack pointer, the live frames cannot be told from those that have returned. So each
// word is tried as the return address. It counts if it follows a call of the sampled function, and
// each further one can have led to the one before, all the way to the kernel's entry.
static bool search_chains(const Unwinding *unwinding, OrcRule rule, KernelStack *stack)
{
    const GuestWalk *walk = unwinding->walk;
    bool is_in_irq = walk->copies[COPY_IRQ_STACK].start;
    const GuestCopy *copy = &walk->copies[is_in_irq ? COPY_IRQ_STACK : COPY_TASK_STACK];
    GuestRegisters at = walk->kernel;
    unsigned tried = 0, found = 0;
    for (uint64_t offset = 0; offset < copy->size && unwinding->reader->steps_left;
         offset += WORD) {
        __u64 word;
        if (!load(walk, copy->start + offset, &word) || word < KERNEL_CODE_START ||
            call_sites_judge(unwinding->unwinder->sites, unwinding->reader, word, at.ip) !=
                CALL_LEADS_THERE)
            continue;
        if (++tried > MAX_CHAINS_TRIED)
            return false;
        at.sp = copy->start + offset + WORD - rule.frame_offset;
        KernelStack chain;
        if (!unwind_from(unwinding, at, &chain))
            continue;
        if (found++)
            keep_shared(stack, &chain);
        else
            *stack = chain;
    }
    return found && unwinding->reader->steps_left;
}

// A search has to know which of the two stacks is in use, and Linux tells that from 5.12.
static bool can_search(const GuestKernel *kernel, OrcRule rule)
{
    return rule.type == ORC_CALL && g_array_index(kernel->cpus, GuestCpu, 0).irq_stack_in_use;
}

void kernel_unwinder_run(KernelUnwinder *unwinder, KernelReader *reader, const GuestWalk *walk,
                         KernelStack *stack)
{
    Unwinding unwinding = { unwinder, reader, walk };
    OrcRule rule = orc_rules_find(unwinder->rules, reader, walk->kernel.ip);
    if (walk->kernel.sp || rule.frame_base != ORC_FROM_SP) {
        unwind_from(&unwinding, walk->kernel, stack);
        return;
    }
    unwinding.checks_calls = can_search(reader->kernel, rule);
    if (unwinding.checks_calls && !unwinder->sites)
        unwinder->sites = call_sites_new(reader);
    if (!unwinding.checks_calls || !search_chains(&unwinding, rule, stack))
        *stack = (KernelStack){ { walk->kernel.ip }, 2 };
}
