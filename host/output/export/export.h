// Writes a recording in forms that other programs read.
#pragma once

#include "host/analysis/analysis.h"

#include <stdio.h>

typedef bool ExportFunc(FILE *out, Analysis *analysis, GError **error);

// One page that needs no other file and no network: findings, charts and a flame graph.
ExportFunc export_html;

// A line for each stack, "tenant;process;outer;inner count", as flame graph tools take.
ExportFunc export_folded;

// A gzipped profile.proto, with the labels tenant, tenant_key, kind, container, process and space.
ExportFunc export_pprof;

// Trace Event JSON, of slices and not of samples: who ran on each CPU, and vCPUs' states and exits.
ExportFunc export_trace;
