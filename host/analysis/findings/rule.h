// A rule is one kind of finding. Its SQL selects the cases, over the tables of finding_facts.sql
// and `threshold`, and its function puts each case into words. findings.c lists the rules.
//
// A case has the columns `id`, a tenant or null for the whole host, and `impact`, the share of that
// tenant's time that is at stake. Those of its tenant are added, as `fact_named` has them.
#pragma once

#include "host/analysis/analysis.h"
#include "host/analysis/units.h"

// The runtime of the tenant that is virtprof itself.
#define OWN_RUNTIME "virtprof"

typedef struct {
    Analysis *analysis;
    const Table *cases;
    size_t row;
    const char *name; // of the tenant
    double window_ns;
    GString *claim;
    GString *evidence;
    GString *advice; // with no full stop, since a command may follow
    char *command;
    char *culprit;
    char *culprit_key;
    GError *error;
} Finding;

typedef struct {
    const char *code; // scripts rely on it
    const char *sql;
    void (*word)(Finding *finding);
    bool is_note; // worth knowing, but no harm is shown
} Rule;

// Each defines NAME_rule, which word_NAME() words, and declares finding_NAME_sql.
#define DEFINE_RULE(name, ...)                                                                     \
    extern const char finding_##name##_sql[];                                                      \
    const Rule name##_rule = { __VA_ARGS__, .word = word_##name }
#define DEFINE_NOTE(name, ...) DEFINE_RULE(name, __VA_ARGS__, .is_note = true)

#define finding_claim(finding, ...) g_string_append_printf((finding)->claim, __VA_ARGS__)
#define finding_show(finding, ...) g_string_append_printf((finding)->evidence, __VA_ARGS__)
#define finding_advise(finding, ...) g_string_append_printf((finding)->advice, __VA_ARGS__)

// Columns of the case. A null is NAN or NULL.
double finding_number(const Finding *finding, const char *column);
const char *finding_text(const Finding *finding, const char *column);
Quantity finding_duration(const Finding *finding, const char *column);

// One column as a whole percentage of another, or of the window where WHOLE is NULL.
double finding_percent(const Finding *finding, const char *part, const char *whole);

// The case's count for each second of the window.
Quantity finding_rate(const Finding *finding, const char *column);

// Names the finding's main culprit.
void finding_blame(Finding *finding, const char *name, const char *key);

// Whether a row with a tenant's columns has this text in one of them.
bool tenant_row_has(const Table *tenants, size_t row, const char *column, const char *text);

// Adds such a row to the claim: "VM web-01", "the host".
void finding_claim_tenant(Finding *finding, const Table *tenants, size_t row);

// Further rows, with the case's texts and positive integers bound by name, as in :id. At a fault it
// sets finding->error.
Table *finding_select(Finding *finding, const char *sql);

// The command that shows a view of this recording; and the same through remedy_filter(), or NULL.
char *finding_look(const Finding *finding, const char *view);
char *finding_look_at_tenant(const Finding *finding, const char *view, const char *option,
                             const char *reason);
