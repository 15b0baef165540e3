#include "host/analysis/findings/rule.h"

static void word_lock_holder(Finding *finding)
{
    finding_claim(finding, "%s probably spins on locks whose holders are preempted.",
                  finding->name);
    finding_show(finding,
                 "It made %s PAUSE exits a second, while its %.0f vCPUs waited for %.0f%% "
                 "of the time that they wanted a CPU.",
                 finding_rate(finding, "pauses").text, finding_number(finding, "vcpus"),
                 finding_percent(finding, "wait_ns", "runnable_ns"));
    finding_advise(finding, "Give it fewer vCPUs or a CPU for each, and paravirtual spinlocks. To "
                            "see why they wait");
    finding->command = finding_look_at_tenant(finding, "steal", "--tenant", NULL);
}

static void word_smt_sibling(Finding *finding)
{
    finding_claim(finding,
                  "%s shared a core with other tenants for about %.0f%% of its CPU time, "
                  "which slows it and shows as no steal.",
                  finding->name, finding_percent(finding, "shared_ns", "cpu_ns"));
    finding_show(finding,
                 "Of its %s, about %s ran beside a busy SMT sibling: mostly on CPU %.0f, "
                 "beside CPU %.0f.",
                 finding_duration(finding, "cpu_ns").text,
                 finding_duration(finding, "shared_ns").text, finding_number(finding, "cpu"),
                 finding_number(finding, "sibling"));
    finding_advise(finding, "If its speed matters, pin it to whole cores. To see who runs where");
    finding->command = finding_look(finding, "cpus");
}

static void word_halt_polling(Finding *finding)
{
    finding_claim(finding, "%s burned %.0f%% of a CPU in halt polling, while the guest was idle.",
                  finding->name, finding_percent(finding, "poll_ns", NULL));
    finding_show(finding, "Its vCPUs ran for %s, and polled for %s of that.",
                 finding_duration(finding, "run_ns").text,
                 finding_duration(finding, "poll_ns").text);
    finding_advise(finding,
                   "Polling buys quick wake-ups. If CPU matters more, shorten it for every "
                   "VM, in /sys/module/kvm/parameters/halt_poll_ns");
}

static void word_migrations(Finding *finding)
{
    finding_claim(finding, "%s moved between CPUs %s times a second, which keeps its caches cold.",
                  finding->name, finding_rate(finding, "migrations").text);
    finding_show(
        finding, "It ran for %s on average between moves.",
        units_duration(finding_number(finding, "cpu_ns") / finding_number(finding, "migrations"))
            .text);
    finding_advise(finding, "Keep it to a few CPUs that share a cache. To see where it ran");
    finding->command = finding_look_at_tenant(finding, "cpus", "--tenant", NULL);
}

static void word_short_slices(Finding *finding)
{
    finding_claim(
        finding, "%s ran for only %s at a time, so switching is much of its cost.", finding->name,
        units_duration(finding_number(finding, "cpu_ns") / finding_number(finding, "switches"))
            .text);
    finding_show(finding, "It was switched %s times a second, and used %.0f%% of a CPU.",
                 finding_rate(finding, "switches").text, finding_percent(finding, "cpu_ns", NULL));
    finding_advise(finding, "Have it do more at each wake-up. To see what it does");
    finding->command = finding_look_at_tenant(finding, "functions", "--tenant", NULL);
}

DEFINE_RULE(lock_holder, "lock-holder", finding_lock_holder_sql);
DEFINE_NOTE(smt_sibling, "smt-sibling", finding_smt_sibling_sql);
DEFINE_NOTE(halt_polling, "halt-polling", finding_halt_polling_sql);
DEFINE_NOTE(migrations, "migrations", finding_migrations_sql);
DEFINE_NOTE(short_slices, "short-slices", finding_short_slices_sql);
