// A VM that spends much of its CPU time on one kind of exit, and the device that those are for.
#include "host/analysis/findings/exit_remedies.h"
#include "host/analysis/findings/rule.h"

static void show_place(Finding *finding)
{
    const char *access = finding_text(finding, "access");
    const char *address = finding_text(finding, "address");
    const char *device = finding_text(finding, "device");
    finding_show(finding, " %.0f%% were for ",
                 MIN(finding_percent(finding, "accesses", "count"), 100));
    if (!address)
        finding_show(finding, "addresses too many to list.");
    else
        finding_show(finding, "%s, mostly at %s %s.", device ?: "one device",
                     g_str_equal(access, "port")  ? "port"
                     : g_str_equal(access, "msr") ? "MSR"
                                                  : "MMIO address",
                     address);
}

// The VM's settings say which devices it could be.
static void advise_on_nameless_device(Finding *finding)
{
    const char *nic = finding_text(finding, "emulated_nic");
    const char *disk = finding_text(finding, "emulated_disk");
    if (nic || disk) {
        finding_advise(finding, "It may be its emulated ");
        if (nic)
            finding_advise(finding, "%s network card%s", nic, disk ? " or " : "");
        if (disk)
            finding_advise(finding, "%s disk", disk);
        finding_advise(finding, ", which virtio would replace with far fewer exits. ");
    }
    finding_advise(finding, "To name the device, record a Linux guest with --guest-ssh or "
                            "--guest-memory; in Windows, look up that address in Device Manager, "
                            "under Resources by type");
}

static void advise(Finding *finding, const ExitRemedy *remedy, const char *reason)
{
    const char *device = finding_text(finding, "device");
    const char *access = finding_text(finding, "access");
    if (remedy)
        finding_advise(finding, "%s", remedy->advice);
    else if (device)
        finding_advise(finding, "Find what in the guest uses %s so much", device);
    else if (!access)
        finding_advise(finding, "%s", exit_remedy_for_reason(reason)->advice);
    else if (!finding_text(finding, "address") || g_str_equal(access, "msr"))
        finding_advise(finding, "Find what in the guest probes there in a loop");
    else
        advise_on_nameless_device(finding);
}

static void word_exit_storm(Finding *finding)
{
    const char *reason = finding_text(finding, "reason") ?: "";
    const char *device = finding_text(finding, "device");
    const ExitRemedy *remedy = exit_remedy_for_device(device);
    finding_claim(finding, "%s spent %.0f%% of its CPU time on %s exits, %s a second",
                  finding->name, finding_percent(finding, "handling_ns", "cpu_ns"), reason,
                  finding_rate(finding, "count").text);
    if (remedy && strcasestr(remedy->title, device))
        finding_claim(finding, ", for %s", remedy->title);
    else if (device)
        finding_claim(finding, ", for %s (%s)", remedy ? remedy->title : "one device", device);
    finding_claim(finding, ".");

    double count = finding_number(finding, "count");
    finding_show(finding, "Handling %.0f of them took %s, or %s each.", count,
                 finding_duration(finding, "handling_ns").text,
                 units_duration(finding_number(finding, "handling_ns") / count).text);
    if (finding_text(finding, "access"))
        show_place(finding);
    advise(finding, remedy, reason);
    finding_advise(finding, ". To see the guest code that caused them, and the host code that "
                            "served them");
    finding->command = finding_look_at_tenant(finding, "functions", "--tenant", reason);
}

DEFINE_RULE(exit_storm, "exit-storm", finding_exit_storm_sql, .subject = "exits",
            .blind = "SELECT 'not traced' WHERE EXISTS (SELECT * FROM budget WHERE run_ns > 0) "
                     "AND NOT EXISTS (SELECT * FROM budget WHERE guest_ns NOT NULL) "
                     "AND NOT EXISTS (SELECT * FROM exit WHERE handling_ns NOT NULL)");
