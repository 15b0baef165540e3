#include "host/analysis/findings/rule.h"

static void word_few_samples(Finding *finding)
{
    finding_claim(finding, "There are too few samples to trust the functions and processes.");
    finding_show(finding, "The busiest tenant, %s, has %.0f, from %s of CPU time at %.0f Hz.",
                 finding->name, finding_number(finding, "samples"),
                 finding_duration(finding, "cpu_ns").text, finding_number(finding, "sample_hz"));
    finding_advise(finding, "Times and waits are counted, so they hold. For more samples");
    finding->command = g_strdup("virtprof record -d 30 -F 499");
}

static void word_lost_samples(Finding *finding)
{
    finding_claim(finding, "%.0f%% of the samples were lost, so the functions may be skewed.",
                  finding_percent(finding, "lost", "taken"));
    finding_show(finding, "%.0f of %.0f were dropped before they could be read.",
                 finding_number(finding, "lost"), finding_number(finding, "taken"));
    finding_advise(finding, "Sample less often");
    finding->command = g_strdup("virtprof record -d 30 -F 49");
}

static void word_steal_mismatch(Finding *finding)
{
    finding_claim(finding, "%s reports %.0f%% of a CPU as stolen, but the host measured %.0f%%.",
                  finding->name, finding_percent(finding, "steal_ns", "span_ns"),
                  finding_percent(finding, "host_wait_ns", "span_ns"));
    finding_show(finding, "Over the same %s it counted %s, and its vCPUs waited for %s.",
                 finding_duration(finding, "span_ns").text,
                 finding_duration(finding, "steal_ns").text,
                 finding_duration(finding, "host_wait_ns").text);
    finding_advise(finding, "Go by the host's figure. %s",
                   finding_percent(finding, "steal_ns", "host_wait_ns") < 100
                       ? "Check that the guest has the kvm-steal-time feature, and was not booted "
                         "with no-steal-acc"
                       : "The guest may have been migrated, or its helper may not be honest");
}

DEFINE_NOTE(steal_mismatch, "steal-mismatch", finding_steal_mismatch_sql);
DEFINE_NOTE(few_samples, "few-samples", finding_few_samples_sql);
DEFINE_NOTE(lost_samples, "lost-samples", finding_lost_samples_sql);
