#include "host/analysis/known_devices.h"

#include "host/ledger/access.h"

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

// The first that fits is taken. The places of ACPI's registers are those that QEMU's firmware
// picks.
static const struct {
    AccessKind access;
    uint32_t first;
    uint32_t last;
    const char *name;
} devices[] = {
    { ACCESS_PORT, 0x20, 0x21, "pic" },
    { ACCESS_PORT, 0x40, 0x43, "pit" },
    { ACCESS_PORT, 0x60, 0x60, "keyboard" },
    { ACCESS_PORT, 0x61, 0x61, "pit" },
    { ACCESS_PORT, 0x64, 0x64, "keyboard" },
    { ACCESS_PORT, 0x70, 0x71, "rtc" },
    { ACCESS_PORT, 0x7e, 0x7f, "apic" }, // QEMU's short cut for 32-bit Windows
    { ACCESS_PORT, 0x80, 0x80, "io-delay" },
    { ACCESS_PORT, 0xa0, 0xa1, "pic" },
    { ACCESS_PORT, 0xb2, 0xb3, "smi" },
    { ACCESS_PORT, 0x170, 0x177, "ide" },
    { ACCESS_PORT, 0x1ce, 0x1d1, "vga" },
    { ACCESS_PORT, 0x1f0, 0x1f7, "ide" },
    { ACCESS_PORT, 0x2e8, 0x2ef, "serial" },
    { ACCESS_PORT, 0x2f8, 0x2ff, "serial" },
    { ACCESS_PORT, 0x376, 0x376, "ide" },
    { ACCESS_PORT, 0x378, 0x37f, "parallel" },
    { ACCESS_PORT, 0x3b0, 0x3df, "vga" },
    { ACCESS_PORT, 0x3e8, 0x3ef, "serial" },
    { ACCESS_PORT, 0x3f6, 0x3f6, "ide" },
    { ACCESS_PORT, 0x3f0, 0x3f7, "floppy" },
    { ACCESS_PORT, 0x3f8, 0x3ff, "serial" },
    { ACCESS_PORT, 0x402, 0x402, "firmware-log" },
    { ACCESS_PORT, 0x4d0, 0x4d1, "pic" },
    { ACCESS_PORT, 0x510, 0x51b, "fw-cfg" },
    { ACCESS_PORT, 0x608, 0x60b, "pm-timer" },
    { ACCESS_PORT, 0x600, 0x607, "acpi" },
    { ACCESS_PORT, 0xcf8, 0xcff, "pci-config" },
    { ACCESS_PORT, 0x5658, 0x5659, "vmport" },
    { ACCESS_PORT, 0xb008, 0xb008, "pm-timer" },

    { ACCESS_MMIO, 0xa0000, 0xbffff, "vga" },
    { ACCESS_MMIO, 0xfec00000, 0xfec003ff, "ioapic" },
    { ACCESS_MMIO, 0xfed00000, 0xfed003ff, "hpet" },
    { ACCESS_MMIO, 0xfed40000, 0xfed44fff, "tpm" },
    { ACCESS_MMIO, 0xfee00000, 0xfee00fff, "apic" },

    { ACCESS_MSR, 0x10, 0x10, "tsc" },
    { ACCESS_MSR, 0x1b, 0x1b, "apic-base" },
    { ACCESS_MSR, 0x3b, 0x3b, "tsc" },
    { ACCESS_MSR, 0x48, 0x49, "speculation-control" },
    { ACCESS_MSR, 0xc1, 0xc8, "pmu" },
    { ACCESS_MSR, 0xe7, 0xe8, "cpu-frequency" },
    { ACCESS_MSR, 0x179, 0x17b, "machine-check" },
    { ACCESS_MSR, 0x186, 0x18d, "pmu" },
    { ACCESS_MSR, 0x1d9, 0x1d9, "debug-control" },
    { ACCESS_MSR, 0x309, 0x30c, "pmu" },
    { ACCESS_MSR, 0x38d, 0x390, "pmu" },
    { ACCESS_MSR, 0x400, 0x47f, "machine-check" },
    { ACCESS_MSR, 0x4c1, 0x4c8, "pmu" },
    { ACCESS_MSR, 0x6e0, 0x6e0, "apic-timer" },
    { ACCESS_MSR, 0x80b, 0x80b, "apic-eoi" },
    { ACCESS_MSR, 0x830, 0x830, "apic-ipi" },
    { ACCESS_MSR, 0x832, 0x832, "apic-timer" },
    { ACCESS_MSR, 0x838, 0x83e, "apic-timer" },
    { ACCESS_MSR, 0x83f, 0x83f, "apic-ipi" },
    { ACCESS_MSR, 0x800, 0x8ff, "x2apic" },
    { ACCESS_MSR, 0x40000020, 0x40000020, "hyperv-clock" },
    { ACCESS_MSR, 0x40000070, 0x40000073, "hyperv-apic" },
    { ACCESS_MSR, 0x400000b0, 0x400000b7, "hyperv-timer" },
    { ACCESS_MSR, 0x40000000, 0x400001ff, "hyperv" },
    { ACCESS_MSR, 0x4b564d00, 0x4b564dff, "kvm-paravirt" },
    { ACCESS_MSR, 0xc0010000, 0xc0010007, "pmu" },
    { ACCESS_MSR, 0xc001011f, 0xc001011f, "speculation-control" },
    { ACCESS_MSR, 0xc0010200, 0xc001020b, "pmu" },
};

static void known_device(sqlite3_context *context, G_GNUC_UNUSED int argc, sqlite3_value **argv)
{
    const char *access = (const char *)sqlite3_value_text(argv[0]);
    int64_t address = sqlite3_value_int64(argv[1]);
    for (size_t i = 0; i < G_N_ELEMENTS(devices); i++) {
        if (devices[i].first <= address && address <= devices[i].last &&
            g_strcmp0(access, access_kind_name(devices[i].access)) == 0) {
            sqlite3_result_text(context, devices[i].name, -1, SQLITE_STATIC);
            return;
        }
    }
}

// Those of its interrupts, and the tails of its two rings.
static void is_e1000_register(sqlite3_context *context, G_GNUC_UNUSED int argc,
                              sqlite3_value **argv)
{
    int64_t offset = sqlite3_value_int64(argv[0]) & 0x1ffff;
    sqlite3_result_int(context, offset == 0xc0 || offset == 0xd0 || offset == 0xd8 ||
                                    offset == 0x2818 || offset == 0x3818);
}

void known_devices_register(sqlite3 *database)
{
    int flags = SQLITE_UTF8 | SQLITE_DETERMINISTIC;
    sqlite3_create_function(database, "known_device", 2, flags, NULL, known_device, NULL, NULL);
    sqlite3_create_function(database, "is_e1000_register", 1, flags, NULL, is_e1000_register, NULL,
                            NULL);
}
