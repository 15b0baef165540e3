// A tenant's disk is slow, and why: its own limit, its neighbours, or the device.

#include "host/analysis/findings/disk_remedy.h"

#include <math.h>

// What a guest that waits for its disk is often seen to do besides.
#define SYMPTOMS "exit-storm halt-polling"

extern const char finding_disk_facts_sql[], finding_disk_thresholds_sql[], finding_disk_blind_sql[];
extern const char finding_disk_limit_when_sql[], finding_slow_disk_when_sql[];

static const char *text_of(const Finding *finding, const char *column)
{
    return finding_text(finding, column) ?: "[unknown]";
}

static bool has(const Finding *finding, const char *column, const char *text)
{
    return tenant_row_has(finding->cases, finding->row, column, text);
}

static double percent(const Finding *finding, const char *share)
{
    return 100 * finding_number(finding, share);
}

static bool is_felt_by_threads(const Finding *finding)
{
    return has(finding, "source", "threads") || has(finding, "source", "hang");
}

// "writes to vdb took 390 ms each"
static void append_slowness(GString *text, const Finding *finding)
{
    const char *op = finding_text(finding, "op");
    bool is_flush = has(finding, "op", "flush");
    if (is_felt_by_threads(finding))
        g_string_append_printf(text, "waits %s%s %s", op ? "to " : "for", op ?: "", "files");
    else
        g_string_append_printf(text, "%s%s %s %s", text_of(finding, "op"), is_flush ? "es" : "s",
                               has(finding, "op", "read") ? "from"
                               : is_flush                 ? "of"
                                                          : "to",
                               text_of(finding, "disk"));
    g_string_append_printf(text, " took %s each", finding_duration(finding, "mean_ns").text);
}

static void claim_slowness(Finding *finding)
{
    finding_claim(finding, "%s's ", finding->name);
    append_slowness(finding->claim, finding);
}

static void show_limit(Finding *finding, const char *setting)
{
    const char *cgroup = finding_text(finding, "limit_cgroup");
    const char *own = finding_text(finding, "cgroup");
    if (finding_number(finding, "is_libvirts") == 1)
        finding_show(finding, "libvirt gives that disk %s.", setting);
    else if (cgroup && own && strlen(cgroup) < strlen(own))
        finding_show(finding, "The cgroup %s has %s, for all that is in it.", cgroup, setting);
    else
        finding_show(finding, "Its cgroup has %s.", setting);

    if (finding_text(finding, "source")) {
        finding_show(finding, " Its ");
        append_slowness(finding->evidence, finding);
        finding_show(finding, ".");
    }
    double held = finding_number(finding, "held_requests");
    if (held > 0)
        finding_show(finding, " The limit delayed %s requests a second, by %s each.",
                     finding_rate(finding, "held_requests").text,
                     units_duration(finding_number(finding, "wait_ns") / held).text);
}

static void word_disk_limit(Finding *finding)
{
    const char *disk = text_of(finding, "limited_disk");
    const char *setting = finding_text(finding, "setting") ?: "a limit that could not be read";
    bool is_libvirts = finding_number(finding, "is_libvirts") == 1;
    finding_claim(finding, "%s was held back by its own I/O limit on %s for %.0f%% of the time.",
                  finding->name, disk, finding_percent(finding, "held_ns", NULL));
    show_limit(finding, setting);

    finding->command = is_libvirts
                           ? disk_remedy_lift_iotune(finding, disk, setting)
                           : disk_remedy_lift_cgroup(finding, finding_text(finding, "limit_cgroup"),
                                                     disk, setting);
    if (finding->command)
        finding_advise(finding, "If it is meant to have more, raise the limit. To lift it");
    else
        finding_advise(finding, "If it is meant to have more, raise the limit where it was set: %s",
                       is_libvirts ? "the disk's <iotune>"
                                   : "io.max, or blkio.throttle on cgroup v1");
}

static void show_shares(Finding *finding, const char *rival)
{
    Quantity bytes =
        units_bytes(finding_number(finding, "rival_bytes") * NS_PER_S / finding->window_ns);
    finding_show(finding, "%s had %.0f%% of that device's time, with %s requests and %s a second.",
                 rival, percent(finding, "rival_share"),
                 finding_rate(finding, "rival_requests").text, bytes.text);
    double others = percent(finding, "neighbour_share") - percent(finding, "rival_share");
    finding_show(finding, " %s had %.0f%%", finding->name, percent(finding, "own_share"));
    if (others >= 1)
        finding_show(finding, ", and other neighbours %.0f%%", others);
    finding_show(finding, ".");
    if (has(finding, "op", "flush"))
        finding_show(finding, " A flush waits for what anybody has written, so its time counts as "
                              "the writers'.");
}

static void advise_on_culprit(Finding *finding, const Table *rival, const char *name)
{
    finding_blame(finding, name, table_text(rival, 0, "key"));
    if (tenant_row_has(rival, 0, "runtime", OWN_RUNTIME)) {
        finding_advise(finding, "That is virtprof's own work: record to another device");
        return;
    }
    finding->command = disk_remedy_cap_rival(finding, finding_number(finding, "cap_share"));
    if (finding->command) {
        finding_advise(finding, "Move one of them to another device, or limit the I/O of %s", name);
        return;
    }
    finding_advise(finding,
                   "Limit the I/O of %s, or move one of them to another device. To see all who "
                   "use it",
                   name);
    finding->command = finding_look(finding, "disks");
}

static void word_disk_neighbour(Finding *finding)
{
    g_autoptr(Table) rival = finding_select(finding, "SELECT * FROM fact_named WHERE id = :rival");
    if (!rival || table_length(rival) == 0)
        return;
    const char *name = table_text(rival, 0, "name");
    bool is_culprit = finding_number(finding, "is_culprit") == 1;
    claim_slowness(finding);
    finding_claim(finding, ", while %s filled the host's %s.", is_culprit ? name : "it and others",
                  text_of(finding, "device"));
    show_shares(finding, name);
    if (is_culprit) {
        advise_on_culprit(finding, rival, name);
        return;
    }
    finding_advise(finding, "None takes clearly more than it does, so no limit is advised: move "
                            "some to another device. To see all who use it");
    finding->command = finding_look(finding, "disks");
}

static void advise_on_device(Finding *finding, const char *device)
{
    finding_claim(finding, ", because the host's %s is slow.", device);
    finding_show(finding, " Its requests took %s there, and neighbours had %.0f%% of that time.",
                 finding_duration(finding, "device_mean_ns").text,
                 percent(finding, "neighbour_share"));
    finding_advise(finding,
                   "No limit on a tenant will help. Check %s for errors, a rebuild or its "
                   "provider's limit, or move to a faster device. To see the host's side",
                   device);
    finding->command = finding_look(finding, "disks");
}

static void advise_on_vmm(Finding *finding)
{
    const char *model = finding_text(finding, "disk_model");
    finding_claim(finding, ", though the host's disks were quick.");
    finding_advise(finding, "The time goes in its VMM, or in a layer above the device.");
    if (model)
        finding_advise(finding, " It has an emulated %s disk: use virtio.", model);
    if (finding_number(finding, "io_thread_count") == 0)
        finding_advise(finding, " It has no I/O thread, so QEMU's main loop serves its disks: give "
                                "it one.");
    finding_advise(finding, " To see whether its VMM waits for a CPU");
    finding->command = finding_look_at_tenant(finding, "steal", "--victim", NULL);
}

static void word_hung_disk(Finding *finding)
{
    finding_claim(finding, "%s's VMM waited to %s a file for %.0f%% of the time.", finding->name,
                  text_of(finding, "op"), percent(finding, "impact"));
    if (has(finding, "source", "hang"))
        finding_show(finding, "A single wait took %s or more.",
                     finding_duration(finding, "mean_ns").text);
    else
        finding_show(finding, "No request of its own was seen to complete.");
    finding_advise(finding, "Its storage hangs, or is far behind with what others have written. To "
                            "see who uses the host's devices");
    finding->command = finding_look(finding, "disks");
}

static void word_slow_disk(Finding *finding)
{
    const char *device = finding_text(finding, "device");
    if (finding->is_vm && is_felt_by_threads(finding)) {
        word_hung_disk(finding);
        return;
    }
    claim_slowness(finding);
    finding_show(finding, "It made %s of them a second, %.0f at a time.",
                 finding_rate(finding, "requests").text, finding_number(finding, "depth"));
    if (device) {
        advise_on_device(finding, device);
    } else if (finding->is_vm && finding_number(finding, "is_host_quick") == 1) {
        advise_on_vmm(finding);
    } else {
        finding_claim(finding, ".");
        if (finding_number(finding, "knows_devices") == 1)
            finding_show(finding, " No device of the host's shows that time under its name, as "
                                  "with NFS, RBD, ZFS or dm-crypt.");
        else
            finding_show(finding, " The host's devices were not measured.");
        finding_advise(finding, "Check that storage, and who else uses it. To see who is slow too");
        finding->command = finding_look(finding, "storage");
    }
}

#define DISK_RULE                                                                                  \
    .facts = finding_disk_facts_sql, .thresholds = finding_disk_thresholds_sql, .explains = SYMPTOMS

DEFINE_RULE(disk_limit, "disk-limit", finding_disk_limit_sql, DISK_RULE,
            .when = finding_disk_limit_when_sql);
DEFINE_RULE(disk_neighbour, "disk-neighbour", finding_disk_neighbour_sql, DISK_RULE,
            .when = finding_slow_disk_when_sql, .explains_in_culprit = "slow-disk");
DEFINE_RULE(slow_disk, "slow-disk", finding_slow_disk_sql, DISK_RULE,
            .when = finding_slow_disk_when_sql, .subject = "storage",
            .blind = finding_disk_blind_sql);
