#include "host/guests/memory/kernel.h"

enum {
    MAX_BTF_BYTES = 32 << 20,
    MAX_CPUS = 1024,
    NO_APIC_ID = 0xffff,
    MAX_JIFFIES_STEP = 1 << 27, // over a day, at the fastest clock
    // Any user in the guest can fill pages with copies of the text.
    MAX_PAGES_TRIED = 4096,
    MAX_KERNELS_DECODED = 8,
};

GuestKernel *guest_kernel_ref(GuestKernel *kernel)
{
    return g_atomic_rc_box_acquire(kernel);
}

static void kernel_clear(void *kernel)
{
    g_array_unref(((GuestKernel *)kernel)->cpus);
}

void guest_kernel_unref(GuestKernel *kernel)
{
    g_atomic_rc_box_release_full(kernel, kernel_clear);
}

uint64_t guest_kernel_load(const GuestMemory *memory, const GuestKernel *kernel, uint64_t address,
                           GuestField field)
{
    return guest_load_field(memory, &kernel->layout, address, kernel->fields.offsets[field]);
}

bool guest_kernel_read_string(const GuestMemory *memory, const GuestKernel *kernel,
                              uint64_t address, char *to, size_t size)
{
    memset(to, 0, size);
    size_t page_rest = GUEST_PAGE_BYTES - address % GUEST_PAGE_BYTES;
    // A short one may lie right before a page that is not mapped.
    return guest_memory_read_kernel(memory, &kernel->layout, address, to, size - 1) ||
           (page_rest < size &&
            guest_memory_read_kernel(memory, &kernel->layout, address, to, page_rest));
}

bool guest_kernel_has_ticked(const GuestMemory *memory, const GuestKernel *kernel, uint64_t jiffies)
{
    uint64_t step = guest_load(memory, kernel->jiffies) - jiffies;
    return step > 0 && step < MAX_JIFFIES_STEP;
}

GBytes *guest_kernel_read_kallsyms(const GuestMemory *memory, const GuestKernel *kernel)
{
    g_autoptr(GuestSymbols) symbols = guest_symbols_read(memory, &kernel->info);
    if (!symbols)
        return NULL;
    GString *text = g_string_new(NULL);
    guest_symbols_print(symbols, text);
    guest_kernel_print_modules(memory, kernel, text);
    return g_string_free_to_bytes(text);
}

// A search, and the candidate that it is looking at.
typedef struct {
    const GuestMemory *memory;
    GArray *candidates;
    unsigned pages_tried;
    unsigned kernels_decoded;
    const char *fault; // of the page that came closest
    Vmcoreinfo info;
} Search;

static uint64_t load_variable(const Search *search, const GuestSymbols *symbols, const char *name)
{
    return guest_load_field(search->memory, &search->info.layout, guest_symbols_find(symbols, name),
                            0);
}

static bool read_fields(const Search *search, const GuestSymbols *symbols, GuestKernel *kernel)
{
    uint64_t start = guest_symbols_find(symbols, "__start_BTF");
    uint64_t size = guest_symbols_find(symbols, "__stop_BTF") - start;
    g_autofree void *btf =
        vmcoreinfo_read_image(search->memory, &search->info, start, size, MAX_BTF_BYTES);
    if (!btf || !guest_fields_parse(btf, size, &kernel->fields))
        return false;
    const uint32_t *offsets = kernel->fields.offsets;
    kernel->layout.task_tgid = offsets[FIELD_TASK_TGID];
    kernel->layout.task_leader = offsets[FIELD_TASK_LEADER];
    kernel->layout.task_name = offsets[FIELD_TASK_NAME];
    kernel->layout.task_mm = offsets[FIELD_TASK_MM];
    kernel->layout.task_stack = offsets[FIELD_TASK_STACK];
    kernel->layout.task_cgroups = kernel->fields.has_cgroups ? offsets[FIELD_TASK_CGROUPS] : 0;
    kernel->layout.mm_stack_top = offsets[FIELD_MM_STACK_TOP];
    kernel->layout.mm_pgd = offsets[FIELD_MM_PGD];
    return true;
}

// The offset of a variable in each CPU's area, or 0.
static uint64_t find_cpu_variable(const GuestSymbols *symbols, const GuestKernel *kernel,
                                  GuestField field)
{
    if (!kernel->fields.has_hot_variables)
        return guest_symbols_find(symbols, guest_field_member(field));
    return guest_symbols_find(symbols, "pcpu_hot") + kernel->fields.offsets[field];
}

static uint64_t place_in_area(const Search *search, uint64_t area, uint64_t offset)
{
    return offset ? guest_kernel_physical(search->memory, &search->info.layout, area + offset) : 0;
}

static bool read_cpus(const Search *search, const GuestSymbols *symbols, GuestKernel *kernel)
{
    const GuestMemory *memory = search->memory;
    uint64_t areas = guest_symbols_find(symbols, "__per_cpu_offset");
    uint64_t apic_id = guest_symbols_find(symbols, "x86_cpu_to_apicid");
    uint64_t current = guest_symbols_find(symbols, "current_task");
    if (!current)
        current = guest_symbols_find(symbols, "pcpu_hot"); // Linux 6.2 to 6.14 keep it first there
    uint64_t irq_stack = find_cpu_variable(symbols, kernel, FIELD_HOT_IRQ_STACK);
    uint64_t in_use = find_cpu_variable(symbols, kernel, FIELD_HOT_IRQ_STACK_IN_USE);
    uint32_t count = load_variable(search, symbols, "nr_cpu_ids");
    if (!apic_id || !current || count > MAX_CPUS)
        return false;
    for (uint32_t i = 0; i < count; i++) {
        uint64_t area = guest_load_field(memory, &kernel->layout, areas, i * sizeof area);
        GuestCpu cpu = { (uint16_t)guest_load_field(memory, &kernel->layout, area, apic_id),
                         place_in_area(search, area, current),
                         place_in_area(search, area, irq_stack),
                         place_in_area(search, area, in_use) };
        if (cpu.current && cpu.apic_id != NO_APIC_ID)
            g_array_append_val(kernel->cpus, cpu);
    }
    return kernel->cpus->len;
}

static GuestRange find_range(const GuestSymbols *symbols, const char *start, const char *end)
{
    return (GuestRange){ guest_symbols_find(symbols, start), guest_symbols_find(symbols, end) };
}

static void find_code(const GuestSymbols *symbols, GuestKernel *kernel)
{
    kernel->text = find_range(symbols, "_stext", "_etext");
    kernel->init_text = find_range(symbols, "_sinittext", "_einittext");
    kernel->any_function = guest_symbols_find(symbols, "schedule");
    GuestRange addresses = find_range(symbols, "__start_orc_unwind_ip", "__stop_orc_unwind_ip");
    kernel->orc = (OrcTable){ addresses.start, guest_symbols_find(symbols, "__start_orc_unwind"),
                              (addresses.end - addresses.start) / sizeof(int32_t) };
}

static void candidate_clear(GuestCandidate *candidate)
{
    g_clear_pointer(&candidate->kernel, guest_kernel_unref);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(GuestCandidate, candidate_clear)

// Returns what is wrong with the kernel, or NULL.
static const char *read_candidate(const Search *search, GuestCandidate *candidate)
{
    const GuestMemory *memory = search->memory;
    g_autoptr(GuestSymbols) symbols = guest_symbols_read(memory, &search->info);
    if (!symbols)
        return "its kernel's symbol tables are missing, damaged, or swapped out on the host";

    GuestKernel *kernel = candidate->kernel = g_atomic_rc_box_new0(GuestKernel);
    kernel->cpus = g_array_new(false, false, sizeof(GuestCpu));
    kernel->info = search->info;
    kernel->layout = search->info.layout;
    kernel->modules = guest_symbols_find(symbols, "modules");
    kernel->bpf_kallsyms = guest_symbols_find(symbols, "bpf_kallsyms");
    kernel->init_pid_ns = guest_symbols_find(symbols, "init_pid_ns");
    kernel->ioport_resource = guest_symbols_find(symbols, "ioport_resource");
    kernel->iomem_resource = guest_symbols_find(symbols, "iomem_resource");
    kernel->page_structs = load_variable(search, symbols, "vmemmap_base");
    find_code(symbols, kernel);
    kernel->jiffies =
        guest_kernel_physical(memory, &kernel->layout, guest_symbols_find(symbols, "jiffies_64"));
    if (!kernel->jiffies)
        return "its kernel was built without CONFIG_KALLSYMS_ALL";
    candidate->jiffies = guest_load(memory, kernel->jiffies);

    uint64_t own_text = load_variable(search, symbols, "vmcoreinfo_data");
    if (guest_kernel_physical(memory, &kernel->layout, own_text) != search->info.physical)
        return "only stale or forged descriptions of a kernel are in its memory";
    if (!read_fields(search, symbols, kernel))
        return "its kernel has no usable BTF";
    return read_cpus(search, symbols, kernel) ? NULL : "its kernel's table of CPUs cannot be read";
}

static bool try_page(uint64_t physical, void *data)
{
    Search *search = data;
    if (!vmcoreinfo_read(search->memory, physical, &search->info))
        return ++search->pages_tried < MAX_PAGES_TRIED;
    g_auto(GuestCandidate) candidate = { 0 };
    const char *fault = read_candidate(search, &candidate);
    if (fault) {
        search->fault = fault;
        return ++search->kernels_decoded < MAX_KERNELS_DECODED;
    }
    bool runs = guest_kernel_has_ticked(search->memory, candidate.kernel, candidate.jiffies);
    g_array_append_val(search->candidates, candidate);
    candidate = (GuestCandidate){ 0 };
    return !runs && ++search->kernels_decoded < MAX_KERNELS_DECODED;
}

GArray *guest_kernel_search(const GuestMemory *memory, GError **error)
{
    g_autoptr(GArray) candidates = g_array_new(false, false, sizeof(GuestCandidate));
    g_array_set_clear_func(candidates, (GDestroyNotify)candidate_clear);
    Search search = { .memory = memory,
                      .candidates = candidates,
                      .fault = "no Linux kernel is in its memory: it runs something else, is "
                               "encrypted, or is still booting" };
    guest_memory_search(memory, VMCOREINFO_PREFIX, try_page, &search);
    if (candidates->len)
        return g_steal_pointer(&candidates);
    g_set_error_literal(error, GUEST_MEMORY_ERROR, 0, search.fault);
    return NULL;
}
