// Finds the blocks in a trace, and the names and samples behind its stalls.
#include "host/ledger/replay_state.h"

static pid_t find_host_tid(void *data, Slot slot)
{
    const Task *task = task_at(data, slot);
    return task ? task->tid : 0;
}

static NameId store_name(const Replay *replay, const char *name)
{
    return *name ? writer_epoch_name(replay->writer, name) : 0;
}

static NameId find_process_name(void *data, Slot slot)
{
    const Task *task = task_at(data, slot);
    return task ? store_name(data, task->process) : 0;
}

static void add_stall_samples(void *data, const StallSpan *span)
{
    const Replay *replay = data;
    const Task *runner = task_at(replay, span->runner);
    const GArray *samples = runner ? runner->samples : NULL;
    unsigned first = 0, end = 0;
    for (unsigned i = 0; samples && i < samples->len; i++) {
        first += g_array_index(samples, TaskSample, i).time_ns < span->start_ns;
        end += g_array_index(samples, TaskSample, i).time_ns < span->end_ns;
    }
    for (unsigned step = stall_sample_step(end - first), i = first + step / 2; i < end; i += step) {
        const TaskSample *sample = &g_array_index(samples, TaskSample, i);
        writer_add(replay->writer, &(StallSampleRow){ span->row.host_tid, span->row.began_ns,
                                                      sample->process, sample->stack, 1 });
    }
}

const StallCallbacks replay_stall_callbacks = { find_host_tid, find_process_name,
                                                add_stall_samples };

// Blocks

// Why a thread that has just left its CPU sleeps against its will, or NULL. Outside KVM_RUN a vCPU
// may well sleep because its VMM chose to.
static const char *find_block_cause(const Task *task, Leave how)
{
    const Budget *budget = &task->thread.budget;
    bool is_in_kvm = task->has_vmm_events && budget->exit && budget->phase == PHASE_EXIT &&
                     task->thread.schedule.state == THREAD_BLOCKED;
    if (how == LEAVE_STOPPED)
        return "paused";
    return how == LEAVE_BLOCKED || (how == LEAVE_ASLEEP && is_in_kvm) ? "other" : NULL;
}

void replay_begin_block(Replay *replay, Task *task, Leave how)
{
    task->open = (TracedBlock){
        .block = { task->slot, replay->now_ns, .cause = find_block_cause(task, how) },
        .from_ns = replay->now_ns,
    };
}

// Whoever lets a stopped thread go on need not be the one that stopped it.
void replay_waker(Replay *replay, pid_t tid, pid_t waker)
{
    Task *task = peek_task(replay, tid);
    const Task *other = task && task->open.block.cause ? peek_task(replay, waker) : NULL;
    if (other && other != task && !task->open.waker &&
        strcmp(task->open.block.cause, "paused") != 0)
        task->open.waker = other->slot;
}

void replay_end_block(Replay *replay, Task *task, uint64_t time_ns)
{
    if (!task->open.block.cause)
        return;
    task->open.block.end_ns = time_ns;
    task->open.block.is_over = true;
    g_array_append_val(replay->blocks, task->open);
    task->open = (TracedBlock){ 0 };
}

// A block becomes a stall only at its end, which proves it and tells its waker.
static void record_block(Replay *replay, TracedBlock *traced)
{
    Block *block = &traced->block;
    const Owner *owner = &task_at(replay, block->slot)->owner;
    const Task *waker = task_at(replay, traced->waker);
    if (replay->unknowns.blocks)
        return;
    block->culprit = waker ? waker->owner.tenant : 0;
    block->process = waker ? waker->process : NULL;
    if (block->is_over || replay->is_finished)
        deltas_add_block(replay->deltas, block);
    if (block->end_ns <= traced->from_ns)
        return;
    writer_add(replay->writer,
               &(BlockedRow){ .tenant = owner->tenant,
                              .role = writer_name(replay->writer, thread_role_name(owner->role)),
                              .vcpu = owner->vcpu,
                              .cause = writer_name(replay->writer, block->cause),
                              .culprit = block->culprit,
                              .thread = waker ? store_name(replay, waker->name) : 0,
                              .host_tid = waker ? waker->tid : 0,
                              .blocked_ns = (Figure)(block->end_ns - traced->from_ns) });
}

static void read_open_block(Replay *replay, TracedBlock *open)
{
    if (!open->block.cause)
        return;
    open->block.end_ns = replay->now_ns;
    record_block(replay, open);
    open->from_ns = replay->now_ns;
    open->waker = SLOT_UNKNOWN; // whose slot may now go to another thread
}

void replay_flush_blocks(Replay *replay)
{
    for (unsigned i = 0; i < replay->blocks->len; i++)
        record_block(replay, &g_array_index(replay->blocks, TracedBlock, i));
    g_array_set_size(replay->blocks, 0);
    for (Slot slot = SLOT_FIRST; slot < replay->tasks->len; slot++)
        if (task_at(replay, slot))
            read_open_block(replay, &task_at(replay, slot)->open);
}
