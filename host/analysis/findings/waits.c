#include "host/analysis/findings/remedy.h"
#include "host/analysis/findings/rules.h"
#include "host/analysis/views.h"

#include <math.h>
#include <string.h>

extern const char finding_culprits_sql[], finding_quota_sql[], finding_pinning_sql[],
    finding_overcommitted_sql[];

#define CASES_OF(cause) "SELECT * FROM fact_cause WHERE cause = '" cause "'"

static bool is_vm(const Table *tenants, size_t row)
{
    return g_strcmp0(table_text(tenants, row, "kind"), "vm") == 0;
}

static const char *cpus_noun(const char *list)
{
    return strpbrk(list, ",-") ? "CPUs" : "CPU";
}

static void claim_wait(Finding *finding)
{
    finding_claim(finding,
                  "%s waited for a CPU %.0f%% of the time that it wanted one: ", finding->name,
                  finding_percent(finding, "wait_ns", "runnable_ns"));
}

static void show_wait(Finding *finding, const char *cause)
{
    finding_show(finding, "In %s it ran for %s and waited for %s, %s of that %s.",
                 units_duration(finding->window_ns).text, finding_duration(finding, "cpu_ns").text,
                 finding_duration(finding, "wait_ns").text,
                 finding_duration(finding, "cause_ns").text, cause);
    if (finding_text(finding, "spare_cpus"))
        finding_show(finding, " It is pinned to %s %s, while CPU %.0f was %.0f%% idle.",
                     cpus_noun(finding_text(finding, "cpus")), finding_text(finding, "cpus"),
                     finding_number(finding, "spare_cpu"),
                     100 * finding_number(finding, "spare_idle"));
}

// The first row of a view of what one culprit ran while the finding's tenant waited.
static char *find_hottest(Finding *finding, const char *culprit_key, const char *view,
                          const char *column)
{
    Filter filter = { .victim = finding_text(finding, "key"), .tenants = COLUMNS(culprit_key) };
    if (finding->error || !filter.victim || !culprit_key)
        return NULL;
    g_autoptr(Table) table = view_table_through(finding->analysis, view, &filter, &finding->error);
    // A damaged key that names no one tenant costs only this detail.
    if (finding->error && finding->error->domain == ANALYSIS_ERROR)
        g_clear_error(&finding->error);
    const char *name = table && table_length(table) ? table_text(table, 0, column) : NULL;
    return g_strcmp0(name, "[unknown]") != 0 ? g_strdup(name) : NULL;
}

static void claim_culprit(Finding *finding, const Table *culprits, size_t row)
{
    const char *kind = table_text(culprits, row, "kind") ?: "tenant";
    const char *key = table_text(culprits, row, "key");
    bool is_host = g_str_equal(kind, "host");
    if (is_host)
        finding_claim(finding, "the host");
    else
        finding_claim(finding, "%s %s", is_vm(culprits, row) ? "VM" : kind,
                      table_text(culprits, row, "name") ?: "");
    if (row > 0)
        return;
    g_autofree char *process = is_host ? find_hottest(finding, key, "processes", "process") : NULL;
    g_autofree char *function = find_hottest(finding, key, "functions", "function");
    if (process && function)
        finding_claim(finding, " (%s, in %s)", process, function);
    else if (process || function)
        finding_claim(finding, " (in %s)", process ?: function);
}

// Gives the culprits, the worst first.
static Table *claim_culprits(Finding *finding)
{
    Table *culprits =
        analysis_select(finding->analysis, finding_culprits_sql,
                        FIELDS(field_id("id", table_figure(finding->cases, finding->row, "id")),
                               field_text("cause", finding_text(finding, "cause"))),
                        &finding->error);
    double rest = finding_percent(finding, "cause_ns", "runnable_ns");
    size_t row = 0;
    claim_wait(finding);
    for (; culprits && row < table_length(culprits); row++) {
        double points =
            100 * table_real(culprits, row, "wait_ns") / finding_number(finding, "runnable_ns");
        if (points < 1)
            break;
        finding_claim(finding, row ? ", %.0f behind " : "%.0f points behind ", points);
        claim_culprit(finding, culprits, row);
        rest -= points;
    }
    if (row == 0 || rest >= 1)
        finding_claim(finding, row ? ", %.0f behind others" : "%.0f points behind many others",
                      rest);
    finding_claim(finding, ".");
    return culprits;
}

// Adds the spare CPUs to those of each vCPU that waited, or to those of the whole tenant. Adding
// rather than moving is right even if every tenant on those CPUs takes the same advice.
static void advise_unpinning(Finding *finding)
{
    const char *spare = finding_text(finding, "spare_cpus");
    finding_advise(finding, "Let it use %s %s too, unless reserved", cpus_noun(spare), spare);
    g_autoptr(Table) pins = finding_select(
        finding, "SELECT vcpu, cpus FROM threshold, fact_vcpu WHERE id = :id AND cpus NOT NULL"
                 " AND queued_ns >= wait_share * (run_ns + wait_ns) UNION ALL"
                 " SELECT NULL, cpus FROM fact_pinned WHERE id = :id AND id NOT IN"
                 " (SELECT id FROM fact_vcpu) ORDER BY vcpu LIMIT 8");
    g_autoptr(GString) commands = g_string_new(NULL);
    for (size_t row = 0; pins && row < table_length(pins); row++) {
        g_autofree char *cpus = g_strconcat(table_text(pins, row, "cpus") ?: "", ",", spare, NULL);
        g_autofree char *command =
            remedy_pin(finding->cases, finding->row, table_figure(pins, row, "vcpu"), cpus);
        if (command && !strstr(commands->str, command))
            g_string_append_printf(commands, "%s%s", commands->len ? " && " : "", command);
    }
    finding->command = commands->len ? g_strdup(commands->str) : NULL;
}

static void advise_on_culprit(Finding *finding, const Table *culprits)
{
    if (finding_text(finding, "spare_cpus")) {
        advise_unpinning(finding);
        return;
    }
    if (culprits && table_length(culprits) > 0 && table_real(culprits, 0, "limit_cpus") > 0)
        finding->command = remedy_limit(culprits, 0, table_real(culprits, 0, "limit_cpus"));
    if (finding->command) {
        finding_advise(finding, "Keep them on different CPUs, or halve what %s may use",
                       table_text(culprits, 0, "name") ?: "");
        return;
    }
    finding_advise(finding, "Move that work to other CPUs, or limit it. To see what it is");
    finding->command = finding_look_at_tenant(finding, "processes", "--victim", NULL);
}

static void word_noisy_neighbour(Finding *finding)
{
    g_autoptr(Table) culprits = claim_culprits(finding);
    show_wait(finding, "behind other tenants");
    advise_on_culprit(finding, culprits);
}

static void word_host_work(Finding *finding)
{
    g_autoptr(Table) culprits = claim_culprits(finding);
    show_wait(finding, "behind the host's own work");
    advise_on_culprit(finding, culprits);
}

static void advise_on_emulator(Finding *finding)
{
    g_autoptr(Table) free_cpus = finding_select(
        finding, "SELECT group_concat(cpu) AS cpus FROM (SELECT cpu FROM fact_cpu WHERE NOT EXISTS"
                 " (SELECT * FROM fact_vcpu WHERE id = :id AND has_cpu(cpus, cpu) IS NOT 0)"
                 " ORDER BY idle DESC, cpu LIMIT 2)");
    const char *cpus = free_cpus ? table_text(free_cpus, 0, "cpus") : NULL;
    finding_advise(finding, "Keep its emulator, I/O and vhost threads off its vCPUs' CPUs");
    if (cpus)
        finding->command = remedy_pin_emulator(finding->cases, finding->row, cpus);
}

static void word_own_threads(Finding *finding)
{
    g_autoptr(Table) helpers =
        finding_select(finding, "SELECT role, cpu_ns FROM usage WHERE tenant = :id AND role NOT IN"
                                " ('vcpu', 'task') ORDER BY cpu_ns DESC LIMIT 1");
    // Two threads that share a CPU each wait for as long as the other runs.
    bool is_helper = helpers && table_length(helpers) > 0 &&
                     table_real(helpers, 0, "cpu_ns") >= finding_number(finding, "cause_ns") / 8;
    claim_wait(finding);
    finding_claim(finding, "%.0f points behind its own %s.",
                  finding_percent(finding, "cause_ns", "runnable_ns"),
                  is_vm(finding->cases, finding->row) && !is_helper ? "vCPUs" : "threads");
    show_wait(finding, "behind itself");
    if (is_helper) {
        finding_show(finding, " Its %s threads ran for %s.", table_text(helpers, 0, "role") ?: "",
                     units_duration(table_real(helpers, 0, "cpu_ns")).text);
        advise_on_emulator(finding);
    } else if (finding_text(finding, "spare_cpus")) {
        advise_unpinning(finding);
    } else {
        finding_advise(finding, "It has more busy threads than CPUs: give it more, or run fewer");
    }
}

static void word_unexplained_wait(Finding *finding)
{
    bool is_wakeup = finding_percent(finding, "wakeup_ns", "cause_ns") >= 50;
    claim_wait(finding);
    finding_claim(finding, "%.0f points %s.", finding_percent(finding, "cause_ns", "runnable_ns"),
                  is_wakeup ? "mostly for an idle CPU to wake up"
                            : "for a cause that is not known");
    show_wait(finding, "behind nobody that was seen");
    if (is_wakeup) {
        finding_advise(finding, "It sleeps and wakes often, and idle CPUs are slow to answer. "
                                "Look at their idle states");
        finding->command = g_strdup("cpupower idle-info");
    } else {
        finding_advise(finding, "Blame needs BPF, and a window of whole detail periods. Check");
        finding->command = g_strdup("virtprof doctor");
    }
}

// What it wanted and a tenth more; a tenant that is throttled in bursts needs more than its mean.
static double enough_cpus(const Finding *finding)
{
    double wanted_ns = finding_number(finding, "runnable_ns");
    double cpus =
        fmax(1.1 * wanted_ns / finding->window_ns, 2 * finding_number(finding, "limit_cpus"));
    return fmin(ceil(cpus * 10) / 10, finding_number(finding, "host_cpus"));
}

static void word_own_quota(Finding *finding)
{
    double vcpu_limit = finding_number(finding, "vcpu_limit_cpus");
    double limit = isnan(vcpu_limit) ? finding_number(finding, "limit_cpus") : vcpu_limit;
    finding_claim(finding,
                  "%s was held back by its own CPU limit for %.0f%% of the time that it "
                  "wanted a CPU.",
                  finding->name, finding_percent(finding, "quota_ns", "runnable_ns"));
    finding_show(finding, "In %s it ran for %s and was throttled for %s.",
                 units_duration(finding->window_ns).text, finding_duration(finding, "cpu_ns").text,
                 finding_duration(finding, "quota_ns").text);
    if (!isnan(limit))
        finding_show(finding, " The limit is %.3g%% of a CPU.", 100 * limit);

    if (is_vm(finding->cases, finding->row)) {
        finding_advise(finding, "No other tenant is to blame. If the limit is not meant, lift it");
        finding->command =
            remedy_lift_limit(finding->cases, finding->row,
                              finding_percent(finding, "vcpu_quota_ns", "quota_ns") >= 50);
    } else {
        finding_advise(finding,
                       "No other tenant is to blame. If the limit is not meant, raise it "
                       "to %g CPUs",
                       enough_cpus(finding));
        finding->command = remedy_limit(finding->cases, finding->row, enough_cpus(finding));
    }
    if (!finding->command && finding_text(finding, "cgroup"))
        finding_advise(finding, ". Look for it from the cgroup %s",
                       finding_text(finding, "cgroup"));
}

static void word_pinning(Finding *finding)
{
    const char *cpus = finding_text(finding, "cpus") ?: "";
    double companions = finding_number(finding, "companions");
    finding_claim(finding, "%s is pinned to busy %s %s, while CPU %.0f was %.0f%% idle.",
                  finding->name, cpus_noun(cpus), cpus, finding_number(finding, "spare_cpu"),
                  100 * finding_number(finding, "spare_idle"));
    finding_show(finding, "It queued there for %s, %.0f%% of the time that it wanted a CPU.",
                 finding_duration(finding, "queued_ns").text,
                 finding_percent(finding, "queued_ns", "runnable_ns"));
    if (companions > 0)
        finding_show(finding, " %.0f more %s pinned the same way.", companions,
                     companions > 1 ? "waiting tenants are" : "waiting tenant is");
    advise_unpinning(finding);
}

static void word_overcommitted(Finding *finding)
{
    finding_claim(finding,
                  "The host is overcommitted: its CPUs were %.0f%% busy, and %.0f tenants "
                  "queued for them.",
                  100 - 100 * finding_number(finding, "idle"), finding_number(finding, "victims"));
    finding_show(finding,
                 "On average %.1f threads were waiting, for %.0f CPUs that carry %.0f vCPUs.",
                 finding_number(finding, "queued_ns") / finding->window_ns,
                 finding_number(finding, "cpus"), finding_number(finding, "vcpus"));
    finding_advise(finding, "Pinning cannot help. Move or limit the largest tenants");
    finding->command = finding_look(finding, "tenants");
}

const Rule noisy_neighbour_rule = { "noisy-neighbour", CASES_OF("neighbour"),
                                    word_noisy_neighbour };
const Rule host_work_rule = { "host-work", CASES_OF("host"), word_host_work };
const Rule own_threads_rule = { "own-threads", CASES_OF("self"), word_own_threads };
const Rule unexplained_wait_rule = { "unexplained-wait", CASES_OF("other"), word_unexplained_wait };
const Rule own_quota_rule = { "own-quota", finding_quota_sql, word_own_quota };
const Rule pinning_rule = { "pinning", finding_pinning_sql, word_pinning };
const Rule overcommitted_rule = { "overcommitted", finding_overcommitted_sql, word_overcommitted };
