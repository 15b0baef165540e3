// Finds the VMs that have some taps open. Asking a tap's descriptor for its name waits for RTNL, so
// this is work for an errand, and touches nothing but the search itself.
#pragma once

#include "host/collect/nets/links.h"

typedef struct {
    TenantId id;
    pid_t host_pid;
} TapHolder;

typedef struct {
    GArray *vms;  // of TapHolder, the likeliest first
    GArray *taps; // copies of Link, in which the search sets `owner`
} TapSearch;

TapSearch *tap_search_new(void);
void tap_search_run(void *search);
void tap_search_free(void *search);
