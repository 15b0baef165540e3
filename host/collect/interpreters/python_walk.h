// Walks the frames of the CPython thread that a sample has interrupted.
//
// One call of the native function _PyEval_EvalFrameDefault runs one Python frame in 3.10, and from
// 3.11 a run of them. Each such call keeps a struct on the native stack, whose address tells where
// those frames belong: a "cframe" up to 3.11, and from 3.12 a frame without code that ends the run.
#pragma once

#include "host/collect/interpreters/walk.h"
#include "symbols/interpreter.h"

enum {
    // The verifier goes through each turn of a loop, so a long loop is a short one within another.
    // This squared is just over Python's default limit on recursion.
    PYTHON_TURNS = 32,
    PYTHON_OWNED_BY_STACK = 3, // and any higher owner
    PYTHON_STACK_REF_TAGS = 3, // from 3.14, in the pointer to a frame's code
    // A string's state has three bits for its width, and then these.
    PYTHON_STRING_COMPACT = 8,
    PYTHON_STRING_ASCII = 16,
    // Where glibc keeps a thread's values for the first pthread keys, from its thread pointer.
    GLIBC_KEY_VALUES = 0x318,
    GLIBC_KEY_BYTES = 16,
    GUESSED_KEYS = 4,
    GUESSED_THREAD_LOCALS = 16, // the words just below the thread pointer
};

// All but the layout are addresses in the process.
typedef struct {
    PythonLayout layout;
    __u64 thread_pointer; // of the sampled thread; glibc and musl both make it the pthread_t
    __u64 interpreter;    // the next to search
    __u64 thread;         // likewise
    __u64 cframe;
    __u64 frame;
    __u64 code_type; // once it has been seen
    __u64 file;      // of the last frame
} PythonWalk;

// Whether the word at ADDRESS leads to the thread's state. If so, the search starts there.
WALK_FUNCTION bool python_guess_thread(PythonWalk *python, __u64 address)
{
    __u64 thread = walk_load(address);
    if (!python || !thread ||
        walk_load(thread + python->layout.thread_id) != python->thread_pointer)
        return false;
    python->thread = thread;
    return true;
}

// Up to 3.14 Python keeps the state under a pthread key, and from 3.12 in a thread-local variable.
// Most often either is one of the first. Finding it there saves a search and needs no address, so
// it serves a new process from its start.
static inline void python_guess(PythonWalk *python)
{
    __u64 base = python->thread_pointer;
    for (__u64 key = 0; python->layout.minor <= 14 && key < GUESSED_KEYS; key++) {
        if (python_guess_thread(python, base + GLIBC_KEY_VALUES + key * GLIBC_KEY_BYTES))
            return;
    }
    for (__u64 word = 1; python->layout.minor >= 12 && word <= GUESSED_THREAD_LOCALS; word++) {
        if (python_guess_thread(python, base - word * sizeof word))
            return;
    }
}

// Looks at one more thread or interpreter. False once the search is over.
WALK_FUNCTION bool python_search_thread(PythonWalk *python)
{
    if (!python || !(python->thread || python->interpreter))
        return false;
    const PythonLayout *layout = &python->layout;
    __u64 thread = python->thread;
    if (!thread) {
        python->thread = walk_load(python->interpreter + layout->interpreter_threads);
        python->interpreter = walk_load(python->interpreter + layout->interpreter_next);
        return true;
    }
    python->thread = walk_load(thread + layout->thread_next);
    if (walk_load(thread + layout->thread_id) != python->thread_pointer)
        return true;

    python->cframe = layout->minor <= 12 ? walk_load(thread + layout->thread_cframe) : 0;
    __u64 holder = layout->minor == 11 || layout->minor == 12 ? python->cframe : thread;
    __u64 frame = walk_load(holder + layout->current_frame);
    // A thread may have a state in each interpreter. From 3.15 an idle one has a single frame.
    if (!frame || (layout->minor >= 15 && !walk_load(frame + layout->frame_previous)))
        return true;
    python->frame = frame;
    return false;
}

WALK_FUNCTION int python_add_name(const PythonLayout *layout, Walk *walk, __u32 kind, __u64 string)
{
    if (!layout || !walk)
        return 0;
    __u32 state = 0;
    if (string)
        walk_read(&state, sizeof state, string + layout->string_state);
    state >>= layout->string_kind_bit & 31;
    __u8 width = state & 7;
    bool is_sound = (state & PYTHON_STRING_COMPACT) && (width == 1 || width == 2 || width == 4);
    __u64 length = is_sound ? walk_load(string + layout->string_length) : 0;
    __u32 start = state & PYTHON_STRING_ASCII ? layout->string_ascii : layout->string_compact;
    walk_add_name(walk, kind, width, length, string + start);
    return 0;
}

static inline bool python_is_code(PythonWalk *python, __u64 object)
{
    const __u64 name = 0x65646f63, name_mask = 0xffffffffff; // "code", and its NUL
    __u64 type = walk_load(object + python->layout.object_type);
    if (type != python->code_type &&
        (walk_load(walk_load(type + python->layout.type_name)) & name_mask) != name)
        return false;
    python->code_type = type;
    return type;
}

static inline void python_add_frame(PythonWalk *python, Walk *walk, __u64 frame)
{
    const PythonLayout *layout = &python->layout;
    __u64 code = walk_load(frame + layout->frame_code) & ~(__u64)PYTHON_STACK_REF_TAGS;
    bool is_code = python_is_code(python, code);
    __u64 name = is_code ? walk_load(code + layout->code_name) : 0;
    __u64 file = is_code ? walk_load(code + layout->code_file) : 0;
    // From 3.13 a constructor returns through a stub, which has the name __init__ as its file too.
    if (name && name == file)
        return;
    if (file != python->file)
        python_add_name(layout, walk, ITEM_FILE, file);
    python->file = file;
    python_add_name(layout, walk, ITEM_FUNCTION, name);
}

// Takes one more frame. False once the walk is over. Past the room for names it goes on to the end
// of the run, which tells the place of the frames that it has.
WALK_FUNCTION bool python_take_frame(PythonWalk *python, Walk *walk)
{
    if (!python || !walk || !python->frame)
        return false;
    const PythonLayout *layout = &python->layout;
    __u64 frame = python->frame;
    python->frame = walk_load(frame + layout->frame_previous);
    __u8 mark = true; // in 3.10 each frame is an entry
    if (layout->minor >= 11)
        walk_read(&mark, sizeof mark, frame + layout->frame_mark);
    if (layout->minor >= 12 && mark >= PYTHON_OWNED_BY_STACK)
        return walk_add_native(walk, frame);

    if (walk_begin_frame(walk))
        python_add_frame(python, walk, frame);
    if (layout->minor >= 12 || !mark)
        return true;
    __u64 cframe = python->cframe;
    python->cframe = walk_load(cframe + layout->cframe_previous);
    return walk_add_native(walk, cframe);
}

WALK_FUNCTION bool python_search_threads(PythonWalk *python)
{
    for (int i = 0; i < PYTHON_TURNS; i++) {
        if (!python_search_thread(python))
            return false;
    }
    return true;
}

WALK_FUNCTION bool python_take_frames(PythonWalk *python, Walk *walk)
{
    for (int i = 0; i < PYTHON_TURNS; i++) {
        if (!python_take_frame(python, walk))
            return false;
    }
    return true;
}

static inline void python_walk(PythonWalk *python, Walk *walk, const Interpreter *interpreter,
                               __u64 thread_pointer)
{
    *python = (PythonWalk){ interpreter->python, thread_pointer };
    python_guess(python);
    if (interpreter->runtime)
        python->interpreter = walk_load(interpreter->runtime + python->layout.runtime_interpreters);
    for (int i = 0; i < PYTHON_TURNS && python_search_threads(python); i++)
        continue;
    for (int i = 0; i < PYTHON_TURNS && python_take_frames(python, walk); i++)
        continue;
}
