// Words on a wait behind other tenants: who they are, which is to blame and why, and what to do.
#pragma once

#include "host/analysis/findings/rule.h"

// Adds the first of TENANTS to the claim, with what it ran if that is known: "container batch
// (make, in parse)". Gives the name by which to blame it, which on the host is that of the PROCESS.
const char *rival_claim(Finding *finding, const Table *tenants, const char *process,
                        const char *function);

// Each takes the rows of finding_culprits.sql, and adds to one part of the finding, in this order.
void rivals_claim(Finding *finding, const Table *rivals);
void rivals_show_reason(Finding *finding, const Table *rivals);
void rivals_advise(Finding *finding, const Table *rivals);
