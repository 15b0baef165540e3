#include "host/analysis/findings/exit_remedies.h"

#include <glib.h>

#define WINDOWS_CLOCK "for Windows, turn on the Hyper-V clock and timers (hv-time, hv-stimer)"
#define USE_VIRTIO "Windows needs the virtio-win drivers first"

// clang-format off
static const ExitRemedy devices[] = {
    { { "serial", "firmware-log" }, "its serial port",
      "Each byte costs an exit or two: log less to the console (dmesg -n 1), or move it to a virtio "
      "console (console=hvc0); for Windows, turn off serial debugging (bcdedit /debug off)" },
    { { "rtc" }, "its real-time clock (RTC)",
      "Find the program that polls that clock, or ticks by it, and have it use the system's time; "
      WINDOWS_CLOCK },
    { { "pm-timer", "acpi pm_tmr" }, "its ACPI timer",
      "The guest tells the time by it: set its clocksource to kvm-clock or tsc; " WINDOWS_CLOCK
      ", and run bcdedit /set useplatformclock false" },
    { { "hpet" }, "its HPET timer",
      "The guest tells the time by it: set its clocksource to kvm-clock or tsc, or take the HPET out "
      "of the VM; " WINDOWS_CLOCK },
    { { "pit" }, "its PIT timer",
      "The guest ticks or measures time by it: let it use kvm-clock and the APIC timer; "
      WINDOWS_CLOCK },
    { { "e1000*", "8139*", "rtl8139", "ne2k*", "pcnet*", "vmxnet3", "igb" },
      "its emulated network card",
      "Change the card's model to virtio, with vhost-net; " USE_VIRTIO },
    { { "ide", "ata_*", "ahci", "sym53c8xx", "megasas*", "mpt*", "nvme" },
      "its emulated disk controller",
      "Move its disks to virtio-blk or virtio-scsi, with an I/O thread; " USE_VIRTIO },
    { { "virtio*" }, "a virtio device",
      "It rings the doorbell for each request: have it send more at a time, and serve the device "
      "with vhost or an I/O thread" },
    { { "?hci*" }, "its emulated USB controller",
      "Take USB out of the VM, or use qemu-xhci; a virtio tablet can replace the USB one" },
    { { "vga*", "bochs*", "cirrus*", "qxl*" }, "its emulated display",
      "Draw less on the console, or change the display to virtio" },
    { { "keyboard" }, "its keyboard controller",
      "Something in the guest polls it, often a boot loader or a crashed kernel: see its console" },
    { { "io-delay" }, "the port that drivers write to for a short delay",
      "Boot Linux with io_delay=none, and find the driver that waits so" },
    { { "pci-config" }, "its PCI configuration space",
      "Find the program that scans the PCI bus in a loop, often a monitoring agent" },
    { { "pic", "ioapic" }, "its legacy interrupt controller",
      "A device uses pin interrupts: turn on MSI for it, or change it to virtio" },
    { { "apic", "local apic" }, "its local APIC",
      "Give it x2apic, and turn on APICv or AVIC; for Windows, turn on hv-vapic" },
    { { "apic-timer", "hyperv-timer" }, "its timer",
      "The guest sets very many timers: find the program that sleeps so briefly, or try guest halt "
      "polling; for Windows, turn on hv-stimer-direct" },
    { { "apic-ipi" }, "interrupts between its vCPUs",
      "Its threads wake each other across vCPUs: try guest halt polling or fewer vCPUs, and IPI "
      "virtualization or AVIC; for Windows, turn on hv-ipi and hv-tlbflush" },
    { { "apic-eoi", "x2apic", "hyperv-apic" }, "its local APIC",
      "Turn on APICv or AVIC; for Windows, turn on hv-apicv too" },
    { { "hyperv-clock" }, "the Hyper-V clock",
      "The guest cannot use the TSC: check that the host's clocksource is tsc" },
    { { "pmu" }, "its performance counters",
      "A profiler or a watchdog in the guest uses them: stop that, or turn off the VM's PMU" },
    { .advice = NULL },
};

static const ExitRemedy reasons[] = {
    { { "io", "io_instruction" },
      .advice = "Port I/O means an emulated device or timer: use virtio devices and the kvm-clock" },
    { { "ept_misconfig", "mmio" },
      .advice = "The guest is driving an emulated device: use virtio, with vhost or an I/O thread" },
    { { "ept_violation", "npf" },
      .advice = "The guest touches memory that the host has not mapped: back it with huge pages, and "
                "see in the unmaps view who takes its pages away" },
    { { "msr*" },
      .advice = "These are mostly timers and IPIs: turn on APICv or AVIC, and guest halt polling" },
    { { "external_interrupt", "interrupt", "nmi" },
      .advice = "Host interrupts land on its CPUs: steer them elsewhere, in "
                "/proc/irq/*/smp_affinity_list" },
    { { "apic_*", "avic_*", "eoi_induced" },
      .advice = "Its interrupt controller is emulated: give it x2apic, and turn on APICv or AVIC" },
    { { "cpuid" },
      .advice = "CPUID always exits: find the program in the guest that calls it in a loop" },
    { { "vmcall", "hypercall" },
      .advice = "Hypercalls are mostly IPIs and lock kicks: try fewer vCPUs" },
    { { "*" }, .advice = "Find what the guest does to cause them" },
    { .advice = NULL },
};
// clang-format on

static const ExitRemedy *find(const ExitRemedy *remedy, const char *name)
{
    g_autofree char *lower = g_ascii_strdown(name, -1);
    for (; remedy->advice; remedy++)
        for (const char *const *pattern = remedy->patterns; *pattern; pattern++)
            if (g_pattern_match_simple(*pattern, lower))
                return remedy;
    return NULL;
}

const ExitRemedy *exit_remedy_for_device(const char *device)
{
    return device ? find(devices, device) : NULL;
}

const ExitRemedy *exit_remedy_for_reason(const char *reason)
{
    return find(reasons, reason);
}
