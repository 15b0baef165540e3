// The page's samples: one call tree, and how many samples ended at its nodes in each step, in all
// and while each victim waited.
#pragma once

#include "host/analysis/analysis.h"
#include "host/output/export/page_texts.h"

typedef struct PageSamples PageSamples;

// Both arguments must outlive it.
PageSamples *page_samples_new(Analysis *analysis, PageTexts *texts);
void page_samples_free(PageSamples *samples);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(PageSamples, page_samples_free)

// Takes the recording's present window as the next step. When rare callers are chosen, each of its
// samples counts WEIGHT times.
bool page_samples_add_step(PageSamples *samples, unsigned weight, GError **error);

// One JSON object, in which texts go by their numbers:
//
//     labels   name, space, module or key, inferred; and so on for each label
//     nodes    how far back its parent is, label; and so on. The root is node 0, and is left out
//     steps    for each, a list of [victim or 0, node, count, distance to the next node, count,
//     ...] least    the samples under which a caller may be left out
bool page_samples_write(PageSamples *samples, FILE *out, GError **error);
