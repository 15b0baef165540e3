// Unwinds a paused guest of one CPU as the sampler would, both with its stack pointer and without.
//
//     guest_stacks PID ADDRESS SIZE    the guest's RAM in its emulator
//
// For each line "RIP RSP RBP" it prints two: the process, its container, and its frames from the
// innermost. A dash stands for no container, and for frames that are missing.
#include "host/guests/memory/stacks.h"
#include "symbols/kallsyms.h"

#include <inttypes.h>
#include <stdio.h>

typedef struct {
    GuestMemory *memory;
    GuestKernel *kernel;
    GuestStacks *stacks;
    Kallsyms *symbols;
    UserUnwinder *unwinder;
} Guest;

static void print_frame(const Guest *guest, const GuestFrame *frame)
{
    if (!frame->address)
        printf(" -");
    else if (frame->is_kernel)
        printf(" %s", kallsyms_find(guest->symbols, frame->address).function ?: "?");
    else
        printf(" %s+%#" PRIx64, frame->place.path ?: "?", frame->place.file_offset);
}

static void print_stack(const Guest *guest, GuestRegisters at)
{
    static GuestWalk walk;
    const GuestCpu *cpu = &g_array_index(guest->kernel->cpus, GuestCpu, 0);
    guest_memory_forget_tables(guest->memory);
    if (guest_walk(guest->memory, &guest->kernel->layout, cpu->current, at, &walk)) {
        guest_copy_stacks(guest->memory, &guest->kernel->layout, cpu, GUEST_STACK_BYTES, &walk);
        GuestSample sample = { &walk };
        guest_stacks_renew(guest->stacks);
        guest_stacks_find(guest->stacks, guest->memory, guest->unwinder,
                          &(GuestSample *){ &sample }, 1);
        printf("%.15s %s", (const char *)walk.name, sample.stack.container_id ?: "-");
        for (unsigned i = 0; i < sample.stack.frames->len; i++)
            print_frame(guest, &g_array_index(sample.stack.frames, GuestFrame, i));
        guest_stack_clear(&sample.stack);
    }
    putchar('\n');
}

static uint64_t number(const char *text)
{
    return g_ascii_strtoull(text, NULL, 0);
}

int main(int argc, char **argv)
{
    g_assert(argc == 4);
    GError *error = NULL;
    GuestMemslot ram = { 0, number(argv[3]), number(argv[2]) };
    Guest guest = { guest_memory_new((pid_t)number(argv[1]), &ram, 1, &error) };
    GArray *found = guest.memory ? guest_kernel_search(guest.memory, &error) : NULL;
    if (!found)
        g_error("%s", error->message);
    guest.kernel = g_array_index(found, GuestCandidate, 0).kernel;
    guest.stacks = guest_stacks_new(guest.kernel);
    size_t size;
    const void *text =
        g_bytes_get_data(guest_kernel_read_kallsyms(guest.memory, guest.kernel), &size);
    guest.symbols = kallsyms_parse(text, size, "kallsyms", NULL);
    guest.unwinder = user_unwinder_new();

    for (GuestRegisters at; scanf("%llx %llx %llx", &at.ip, &at.sp, &at.bp) == 3; fflush(stdout)) {
        print_stack(&guest, at);
        at.sp = 0;
        print_stack(&guest, at);
    }
    user_unwinder_free(guest.unwinder);
    return 0;
}
