// The input is a list of changes to a sound Python process, so that the fuzzer gets past the first
// checks. What the walk makes of it is then mixed with native frames, and so is the input itself.
#include "host/collect/interpreters/python_walk.h"
#include "host/resolve/interpreted_frames.h"

#include <stddef.h>

enum {
    START = 0x10000,
    THREAD_POINTER = 0x7000,
    CALLS = 3, // of the native function that runs frames
    MOST_READS =
        1 + 2 * (GUESSED_KEYS + GUESSED_THREAD_LOCALS) + (5 + 15) * PYTHON_TURNS * PYTHON_TURNS,
};

// Every struct of the process has this shape, whatever its kind.
typedef struct {
    uint64_t next, child, cframe, id, type, code, name, file, mark, length, state;
    char text[16];
} Object;

typedef struct {
    Object runtime, interpreter, other_thread, thread, type, code, name, file;
    Object frames[CALLS];
    Object stack[CALLS + 2]; // one for each native frame
    PythonLayout layout;
} Process;

static Process process;
static unsigned reads;

#define AT(member) (START + (uint64_t)((char *)&process.member - (char *)&process))

static bool walk_read(void *to, __u32 size, __u64 address)
{
    reads++;
    bool is_mapped = size <= sizeof process && address - START <= sizeof process - size;
    if (is_mapped)
        memcpy(to, (char *)&process + (address - START), size);
    else
        memset(to, 0, size);
    return is_mapped;
}

static PythonLayout make_layout(unsigned minor)
{
    __u32 next = offsetof(Object, next), child = offsetof(Object, child);
    return (PythonLayout){
        .minor = minor,
        .runtime_interpreters = child,
        .interpreter_next = next,
        .interpreter_threads = child,
        .thread_next = next,
        .thread_id = offsetof(Object, id),
        .thread_cframe = offsetof(Object, cframe),
        .cframe_previous = offsetof(Object, cframe),
        .current_frame = child,
        .frame_previous = next,
        .frame_code = offsetof(Object, code),
        .frame_mark = offsetof(Object, mark),
        .code_name = offsetof(Object, name),
        .code_file = offsetof(Object, file),
        .object_type = offsetof(Object, type),
        .type_name = offsetof(Object, name),
        .string_length = offsetof(Object, length),
        .string_state = offsetof(Object, state),
        .string_ascii = offsetof(Object, text),
        .string_compact = offsetof(Object, text),
    };
}

static void make_process(unsigned minor)
{
    const Object string = { .length = 4, .state = 1 | PYTHON_STRING_COMPACT, .text = "name" };
    process = (Process){
        .runtime = { .child = AT(interpreter) },
        .interpreter = { .child = AT(other_thread) },
        .other_thread = { .next = AT(thread) },
        .thread = { .id = THREAD_POINTER, .child = AT(frames[0]), .cframe = AT(stack[1]) },
        .type = { .name = AT(type.text), .text = "code" },
        .code = { .type = AT(type), .name = AT(name), .file = AT(file) },
        .name = string,
        .file = string,
        .layout = make_layout(minor),
    };
    for (int i = 0; i < CALLS; i++) {
        uint64_t caller = i + 1 < CALLS ? AT(frames[i + 1]) : 0;
        process.frames[i] =
            (Object){ minor < 12 ? caller : AT(stack[i + 1]), .code = AT(code), .mark = 1 };
        process.stack[i + 1] =
            (Object){ caller, AT(frames[i]), AT(stack[i + 2]), .mark = PYTHON_OWNED_BY_STACK };
    }
}

typedef struct __attribute__((packed)) {
    uint8_t word;
    uint8_t is_pointer;
    uint16_t value;
} Change;

static void apply(const Change *change)
{
    size_t words = sizeof process / sizeof(uint64_t);
    uint64_t value = change->is_pointer & 1 ? START + change->value % words * 8 : change->value;
    memcpy((char *)&process + change->word % words * sizeof value, &value, sizeof value);
}

// Returns how many of the frames are interpreted.
static unsigned mix(const void *items, size_t size, bool is_whole)
{
    static InterpretedFrames *frames;
    frames = frames ?: interpreted_frames_new(writer_new(NULL, NULL, NULL));
    UnwoundFrame natives[G_N_ELEMENTS(process.stack)];
    for (size_t i = 0; i < G_N_ELEMENTS(natives); i++)
        natives[i] = (UnwoundFrame){ .sp = AT(stack[i]) };
    g_autoptr(GBytes) bytes = g_bytes_new(items, size);
    bool is_cut;
    g_autoptr(GArray) mixed = interpreted_frames_mix(
        frames, 1, bytes, &(Unwound){ natives, G_N_ELEMENTS(natives), is_whole }, &is_cut);

    unsigned interpreted = 0;
    for (size_t i = 0, next_native = 0; i < mixed->len; i++) {
        MixedFrame frame = g_array_index(mixed, MixedFrame, i);
        interpreted += frame.interpreted != 0;
        if (frame.interpreted)
            continue;
        g_assert_true(frame.native >= next_native && frame.native < G_N_ELEMENTS(natives));
        next_native = frame.native + 1;
    }
    return interpreted;
}

static unsigned count_frames(bool is_whole)
{
    g_autofree Walk *walk = g_new0(Walk, 1);
    PythonWalk python;
    reads = 0;
    python_walk(&python, walk,
                &(Interpreter){ INTERPRETER_PYTHON, AT(runtime), { process.layout } },
                THREAD_POINTER);
    g_assert_cmpuint(reads, <=, MOST_READS);
    g_assert_cmpuint(walk->record.size, <=, sizeof walk->items);
    return mix(walk->items, walk->record.size, is_whole);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    make_process(10 + size % 6);
    g_assert_cmpuint(count_frames(true), ==, CALLS);
    for (size_t i = 0; i < size / sizeof(Change); i++)
        apply((const Change *)data + i);
    g_assert_cmpuint(count_frames(size & 8), <=, MAX_INTERPRETED_FRAMES);
    mix(data, size, size & 8);
    return 0;
}
