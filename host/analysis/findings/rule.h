// A rule is one kind of finding. Its SQL selects the cases, over the tables of finding_facts.sql
// and `threshold`, and its function puts each case into words. rule_list.h lists the rules.
//
// A case has the columns `id`, a tenant or null for the whole host, and `impact`, the share of that
// tenant's time that is at stake. Those of its tenant are added, as `fact_named` has them. It may
// have `start_ns` and `end_ns`, if it did not last for the whole window, and `is_critical`, if its
// impact is not to decide that.
#pragma once

#include "host/analysis/analysis.h"
#include "host/analysis/units.h"

// The runtime of the tenant that is virtprof itself.
#define OWN_RUNTIME "virtprof"

// The findings of a wait behind other tenants, and all those of a wait in a run queue.
#define RIVAL_CODES "noisy-neighbour host-work"
#define WAIT_CODES RIVAL_CODES " own-threads unexplained-wait pinning"

// What a tenant waited for, where that was no tenant in particular.
#define MANY_RIVALS "many"

typedef struct Finding Finding;

typedef struct {
    const char *code; // scripts rely on it
    const char *sql;
    void (*word)(Finding *finding);
    bool is_note; // worth knowing, but no harm is shown

    // Scripts that make what its SQL reads beside the common facts: a view of its area's
    // thresholds, and tables for the window. Rules may share one, and it is then run once.
    const char *thresholds;
    const char *facts;

    // Selects id, start_ns, end_ns and lost_ns for each interval in which a tenant was in trouble.
    // These are joined into incidents, and the rule is applied again with the window narrowed to
    // each. The rows of a detail period that such a window cuts are not in it.
    const char *when;

    // Codes, between spaces, of the findings that this one replaces if they are of the same time:
    // those of its tenant, and those of its culprit that blame nobody.
    const char *explains;
    const char *explains_in_culprit;

    // What the verdict may say was checked. If `blind` selects a row, it was not: the row gives the
    // reason, and may go on to name the part of the subject that was missed. It may read no facts.
    const char *subject;
    const char *blind;
} Rule;

struct Finding {
    Analysis *analysis;
    const Rule *rule;
    Table *cases; // only while it is being worded
    size_t row;
    char *name;       // of the tenant
    char *key;        // NULL for the whole host
    double window_ns; // of the window in which it was found, which may be an incident's
    bool is_vm;
    bool is_incident;
    Span span;
    double impact;
    double lost_ns;
    bool is_critical;

    GString *claim; // its times will go before it
    GString *evidence;
    GString *advice; // with no full stop, since a command may follow
    char *command;
    char *culprit;
    char *culprit_key;
    GError *error;

    char *rival_key;    // the tenant that it waited behind the most, to blame or not
    char *waited_for;   // of a wait for a CPU: that key, or else the cause
    GString *explains;  // as in Rule
    GPtrArray *excused; // keys; NULL stands for every service and the host
    GString *covers;    // the codes of the findings that it has replaced
    Finding *replaced_by;
};

// For one row of CASES, which the rule selected in the present window.
Finding *finding_new(Analysis *analysis, const Rule *rule, Table *cases, size_t row);
void finding_free(Finding *finding);

// Whether CODES, a list between spaces or NULL, has CODE.
bool codes_have(const char *codes, const char *code);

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
Quantity finding_times(const Finding *finding, const char *column); // "once", "3 times"

// One column as a whole percentage of another, or of the window where WHOLE is NULL.
double finding_percent(const Finding *finding, const char *part, const char *whole);

// The case's count for each second of the window.
Quantity finding_rate(const Finding *finding, const char *column);

// Names the finding's main culprit, for which its words must give a reason. One on the host has the
// name of its process, and the host's key.
void finding_blame(Finding *finding, const char *name, const char *key);

// Adds to the rule's `explains`, for this case alone.
void finding_explain(Finding *finding, const char *codes);

// Says that the finding stands for those of these CODES too.
void finding_cover(Finding *finding, const char *codes);

// While this finding lasts, others give no advice against the tenant that has KEY; or, for NULL,
// against any service or the host.
void finding_excuse(Finding *finding, const char *key);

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
