#include "symbols/elf_child/unwind_x86.h"

#include "symbols/elf_child/go_table.h"

#include <string.h>
#include <unistd.h>

enum {
    MAX_CALL_BYTES = 7,
    MAX_PATTERN_BYTES = 9,
    ENTRY_BYTES = 128, // the dynamic loader's entry makes its calls within these
    // In the kernel's ucontext_t, which a signal's handler returns onto.
    SIGNAL_BP = 120,
    SIGNAL_BX = 128,
    SIGNAL_SP = 160,
    SIGNAL_IP = 168,
};

// The code around an offset. A caller's offset is that of its call's last byte.
typedef struct {
    uint8_t bytes[MAX_CALL_BYTES + MAX_PATTERN_BYTES];
} Code;

static Code read_code(const Image *image, uint64_t offset)
{
    Code code = { 0 };
    // Through the mapping, all of a large program's code would count as our memory.
    off_t start = (off_t)(offset - (MAX_CALL_BYTES - 1));
    return pread(image->fd, code.bytes, sizeof code.bytes, start) > 0 ? code : (Code){ 0 };
}

// Whether the instructions are those of PATTERN, at the offset or SKIP bytes on.
#define CODE_IS(code, skip, pattern)                                                               \
    (memcmp((code)->bytes + MAX_CALL_BYTES - 1 + (skip), pattern, sizeof(pattern) - 1) == 0)

static bool ends_call(const Code *code)
{
    const uint8_t *end = code->bytes + MAX_CALL_BYTES;
    for (int length = 2; length <= MAX_CALL_BYTES; length++) {
        const uint8_t *call = end - length;
        if (length == 5 ? call[0] == 0xe8 : call[0] == 0xff && (call[1] & 0x38) == 0x10)
            return true;
    }
    return false;
}

// These are found in the start-up code, stubs and system calls that are built without tables.
static bool has_no_frame(const Code *code)
{
    return CODE_IS(code, 0, "\xf3\x0f\x1e\xfa") ||        // endbr64
           CODE_IS(code, 0, "\x55") ||                    // push %rbp
           CODE_IS(code, 0, "\x48\x83\xec\x08") ||        // sub $8,%rsp
           CODE_IS(code, 0, "\xff\x25") ||                // jmp *slot(%rip)
           CODE_IS(code, 0, "\xc3") ||                    // ret
           CODE_IS(code, -2, "\x0f\x05\x48\x85\xc0\x7c"); // syscall; test; jl: glibc's clone
}

static bool precedes_signal_return(const Code *code)
{
    return CODE_IS(code, 1, "\x48\xc7\xc0\x0f\x00\x00\x00\x0f\x05"); // mov $15,%rax; syscall
}

// makecontext() has a coroutine return to glibc's __start_context.
static bool precedes_context_return(const Code *code)
{
    return CODE_IS(code, 1, "\x48\x89\xdc") || CODE_IS(code, 1, "\xf3\x0f\x1e\xfa\x48\x89\xdc");
}

static RuleValue saved_at(uint8_t base, int32_t offset)
{
    return (RuleValue){ offset, .base = base, .is_loaded = true };
}

static UnwindRule rule_of_fixed_frame(int32_t frame_bytes, int word_bytes)
{
    return (UnwindRule){ .cfa = { frame_bytes, .base = USER_SP },
                         .ip = saved_at(BASE_CFA, -word_bytes),
                         .bp.base = USER_BP,
                         .bx.base = USER_BX,
                         .kind = RULE_CALLED };
}

// Go's runtime makes up return addresses, as when it preempts a goroutine.
static UnwindRule rule_of_go_frame(GoFrame frame)
{
    enum {
        WORD_BYTES = 8,
        MAX_FRAME_BYTES = 1 << 30,
    };
    UnwindRule rule =
        rule_of_fixed_frame((int32_t)MIN(frame.sp_delta, MAX_FRAME_BYTES) + WORD_BYTES, WORD_BYTES);
    rule.has_frame_pointer = frame.sp_delta > 0;
    if (rule.has_frame_pointer)
        rule.bp = saved_at(BASE_CFA, -2 * WORD_BYTES);
    rule.bx.base = BASE_NONE;
    rule.kind = frame.is_outermost ? RULE_OUTERMOST : frame.writes_sp ? RULE_NONE : RULE_CALLED;
    rule.precedes_return = true;
    return rule;
}

static UnwindRule infer_rule(Image *image, uint64_t address, const Code *code)
{
    if (precedes_signal_return(code))
        return (UnwindRule){ saved_at(USER_SP, SIGNAL_SP), saved_at(USER_SP, SIGNAL_IP),
                             saved_at(USER_SP, SIGNAL_BP), saved_at(USER_SP, SIGNAL_BX),
                             .kind = RULE_SIGNAL };
    GElf_Ehdr header;
    if (gelf_getehdr(image->elf, &header) && address - header.e_entry < ENTRY_BYTES &&
        !call_frames_find(image->call_frames, header.e_entry, &(UnwindRule){ 0 }))
        return (UnwindRule){ .kind = RULE_ENTRY };
    int word_bytes = call_frames_word_bytes(image->call_frames);
    if (!ends_call(code) && has_no_frame(code))
        return rule_of_fixed_frame(word_bytes, word_bytes);
    return (UnwindRule){ .kind = RULE_NONE };
}

static UnwindRule read_rule(Image *image, uint64_t offset)
{
    UnwindRule rule = { .kind = RULE_NONE };
    uint64_t address;
    if (!image_call_frames(image) || !image_address_at(image, offset, &address))
        return rule;
    GoFrame frame;
    if (go_table_frame(image_go_table(image), address, &frame))
        return rule_of_go_frame(frame);
    Code code = read_code(image, offset);
    if (!call_frames_find(image->call_frames, address, &rule)) {
        rule = infer_rule(image, address, &code);
        if (!ends_call(&code) && precedes_context_return(&code))
            rule = (UnwindRule){ .kind = RULE_OUTERMOST, .is_trampoline = true };
    }
    rule.is_trampoline |= rule.kind == RULE_SIGNAL;
    rule.precedes_return = ends_call(&code) || rule.is_trampoline || rule.kind == RULE_OUTERMOST;
    return rule;
}

void unwind_read_rules(Image *image, const uint64_t *offsets, size_t count, UnwindRule *rules)
{
    for (size_t i = 0; i < count; i++)
        rules[i] = read_rule(image, offsets[i]);
}
