#include "symbols/elf_child/call_frames.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <glib.h>
#include <string.h>

enum {
    BASE_ZERO = BASE_NONE + 1, // of a constant
    MAX_OPERANDS = 8,
    I386_BP = 5, // in DWARF
};

struct CallFrames {
    bool is_32_bit;
    Dwarf_CFI *eh_frame;
    Dwarf *dwarf; // for .debug_frame; either may be NULL
};

// An expression is worked out as far as it can be without a thread.
typedef struct {
    const CallFrames *frames;
    uint64_t address;
    RuleValue operands[MAX_OPERANDS];
    size_t count;
} Evaluation;

static const RuleValue lost = { .base = BASE_NONE };

CallFrames *call_frames_new(Elf *elf, bool reads_debug_frame)
{
    GElf_Ehdr header;
    if (!gelf_getehdr(elf, &header) ||
        (header.e_machine != EM_X86_64 && header.e_machine != EM_386))
        return NULL;
    CallFrames frames = { header.e_machine == EM_386, dwarf_getcfi_elf(elf),
                          reads_debug_frame ? dwarf_begin_elf(elf, DWARF_C_READ, NULL) : NULL };
    return g_memdup2(&frames, sizeof frames);
}

void call_frames_free(CallFrames *frames)
{
    dwarf_cfi_end(frames->eh_frame);
    dwarf_end(frames->dwarf);
    g_free(frames);
}

int call_frames_word_bytes(const CallFrames *frames)
{
    return frames->is_32_bit ? 4 : 8;
}

static RuleValue constant(uint64_t number)
{
    return (int32_t)number == (int64_t)number ? (RuleValue){ (int32_t)number, .base = BASE_ZERO }
                                              : lost;
}

static RuleValue add(RuleValue value, RuleValue more)
{
    if (value.base == BASE_NONE || more.base != BASE_ZERO)
        return lost;
    bool overflows = value.is_loaded
                         ? __builtin_add_overflow(value.addend, more.offset, &value.addend)
                         : __builtin_add_overflow(value.offset, more.offset, &value.offset);
    return overflows ? lost : value;
}

static RuleValue load(RuleValue address)
{
    if (address.is_loaded || address.base >= BASE_NONE)
        return lost;
    address.is_loaded = true;
    return address;
}

// A PLT's rule asks where in its stub the address lies, which loading does not change.
static RuleValue read_register(const Evaluation *evaluation, uint64_t number)
{
    static const uint8_t of_i386[] = { USER_AX, USER_CX, USER_DX, USER_BX, USER_SP,
                                       USER_BP, USER_SI, USER_DI, USER_IP };
    if (evaluation->frames->is_32_bit)
        number = number < G_N_ELEMENTS(of_i386) ? of_i386[number] : BASE_NONE;
    if (number == USER_IP)
        return constant(evaluation->address % 4096);
    return number < USER_REGISTERS ? (RuleValue){ .base = (uint8_t)number } : lost;
}

static RuleValue combine(uint8_t atom, RuleValue left, RuleValue right)
{
    if (atom == DW_OP_plus)
        return left.base == BASE_ZERO ? add(right, left) : add(left, right);
    if (left.base != BASE_ZERO || right.base != BASE_ZERO)
        return lost;
    if (atom == DW_OP_and)
        return constant((uint64_t)(left.offset & right.offset));
    if (atom == DW_OP_ge)
        return constant(left.offset >= right.offset);
    return atom == DW_OP_shl ? constant((uint64_t)left.offset << (right.offset & 63)) : lost;
}

static RuleValue pop(Evaluation *evaluation)
{
    return evaluation->count ? evaluation->operands[--evaluation->count] : lost;
}

// These are the operations that compilers, linkers and C libraries use.
static RuleValue operate(Evaluation *evaluation, const Dwarf_Op *op)
{
    switch (op->atom) {
    case DW_OP_call_frame_cfa:
        return (RuleValue){ .base = BASE_CFA };
    case DW_OP_lit0 ... DW_OP_lit31:
        return constant(op->atom - DW_OP_lit0);
    case DW_OP_const1u ... DW_OP_consts:
        return constant(op->number);
    case DW_OP_breg0 ... DW_OP_breg31:
        return add(read_register(evaluation, op->atom - DW_OP_breg0), constant(op->number));
    case DW_OP_bregx:
        return add(read_register(evaluation, op->number), constant(op->number2));
    case DW_OP_regx:
        return read_register(evaluation, op->number);
    case DW_OP_plus_uconst:
        return add(pop(evaluation), constant(op->number));
    case DW_OP_deref:
        return load(pop(evaluation));
    case DW_OP_stack_value:
        return pop(evaluation);
    default: {
        RuleValue right = pop(evaluation);
        return combine(op->atom, pop(evaluation), right);
    }
    }
}

static RuleValue evaluate(Evaluation evaluation, const Dwarf_Op *ops, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        RuleValue value = operate(&evaluation, &ops[i]);
        if (value.base == BASE_NONE || evaluation.count == MAX_OPERANDS)
            return lost;
        evaluation.operands[evaluation.count++] = value;
    }
    RuleValue value = pop(&evaluation);
    return value.base == BASE_ZERO ? lost : value;
}

// False if the row does not say where the register went.
static bool find_register(const Evaluation *evaluation, Dwarf_Frame *row, int number,
                          RuleValue *value)
{
    Dwarf_Op room[3], *ops;
    size_t count;
    if (dwarf_frame_register(row, number, room, &ops, &count) != 0) {
        *value = lost;
        return true;
    }
    if (!count)
        return false;
    *value = evaluate(*evaluation, ops, count);
    if (ops[count - 1].atom != DW_OP_stack_value && ops[count - 1].atom != DW_OP_regx)
        *value = load(*value);
    return true;
}

static bool has_frame_pointer(const UnwindRule *rule, int word_bytes)
{
    UnwindRule framed = unwind_rule_of_frame_pointer(word_bytes);
    return memcmp(rule, &framed, offsetof(UnwindRule, bx)) == 0;
}

bool call_frames_find(CallFrames *frames, uint64_t address, UnwindRule *rule)
{
    g_autofree Dwarf_Frame *row = NULL;
    if (dwarf_cfi_addrframe(frames->eh_frame, address, &row) != 0 &&
        dwarf_cfi_addrframe(dwarf_getcfi(frames->dwarf), address, &row) != 0)
        return false;
    bool is_signal;
    int return_register = dwarf_frame_info(row, NULL, NULL, &is_signal);
    *rule = (UnwindRule){ lost, lost, .bp.base = USER_BP, .bx.base = USER_BX,
                          .kind = is_signal ? RULE_SIGNAL : RULE_CALLED };

    Evaluation evaluation = { frames, address };
    Dwarf_Op *ops;
    size_t count;
    if (dwarf_frame_cfa(row, &ops, &count) == 0)
        rule->cfa = evaluate(evaluation, ops, count);
    if (!find_register(&evaluation, row, return_register, &rule->ip))
        rule->kind = RULE_OUTERMOST;
    find_register(&evaluation, row, frames->is_32_bit ? I386_BP : USER_BP, &rule->bp);
    find_register(&evaluation, row, USER_BX, &rule->bx);
    rule->has_frame_pointer = has_frame_pointer(rule, call_frames_word_bytes(frames));
    return true;
}
