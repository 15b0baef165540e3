#include "host/cli/cli.h"
#include "host/cli/print.h"
#include "host/collect/doctor_checks.h"
#include "host/output/escape.h"

#include <stdio.h>
#include <stdlib.h>

static const char *status_of(const Check *check)
{
    return check->is_present ? "ok" : "missing";
}

// A remedy must be whole to be of use, so it gets a line and not a cell.
static bool print_text(const GArray *checks, GError **error)
{
    for (unsigned i = 0; i < checks->len; i++) {
        const Check *check = &g_array_index(checks, Check, i);
        g_autofree char *detail = escape_text(check->detail);
        printf("%-8s %-14s %s\n", status_of(check), check->part, detail);
        if (!check->is_present)
            printf("%8s lost: %s\n%8s mend: %s\n", "", check->loss, "", check->remedy);
    }
    return print_flush(error);
}

static bool print_rows(const GArray *checks, Format format, GError **error)
{
    g_autoptr(Table) table =
        table_new("doctor", COLUMNS("part", "status", "detail", "lost", "mend"));
    for (unsigned i = 0; i < checks->len; i++) {
        const Check *check = &g_array_index(checks, Check, i);
        table_add_text(table, check->part);
        table_add_text(table, status_of(check));
        table_add_text(table, check->detail);
        table_add_text(table, check->loss);
        table_add_text(table, check->remedy);
    }
    return print_table(table, format, error);
}

static bool can_record(const GArray *checks)
{
    for (unsigned i = 0; i < checks->len; i++) {
        const Check *check = &g_array_index(checks, Check, i);
        if (check->is_essential && !check->is_present)
            return false;
    }
    return true;
}

static int run(const Command *command, int argc, char **argv)
{
    Format format;
    options_parse(command, &argc, argv, NULL, print_options(&format), NULL);
    if (argc > 1)
        return cli_usage(command, "%s: unexpected argument", argv[1]);

    g_autoptr(GError) error = NULL;
    g_autoptr(GArray) checks = doctor_checks_run();
    if (!(format == FORMAT_TEXT ? print_text(checks, &error) : print_rows(checks, format, &error)))
        return cli_fail(error);
    return can_record(checks) ? EXIT_SUCCESS : EXIT_FAILURE;
}

const Command doctor_command = {
    .name = "doctor",
    .arguments = "",
    .summary = "Check what this host supports, and say how to get the rest",
    .example = "sudo virtprof doctor",
    .run = run,
};
