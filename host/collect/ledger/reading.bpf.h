// For a BPF program that reads the ledger's totals with the state machine's own functions. It never
// runs the machine, and so has no wait samples to deliver.
#pragma once

#include "host/collect/ledger/current.bpf.h"
#include "host/ledger/machine.h"

static void emit_wait_sample(SamplingSettings *sampling __attribute__((unused)),
                             const WaitSample *sample __attribute__((unused)))
{
}
