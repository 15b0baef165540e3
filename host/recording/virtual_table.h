// What our virtual tables share.
#pragma once

#include <sqlite3.h>
#include <stdbool.h>

// If the query gives the first column's value, asks for that as the only argument of xFilter.
static inline bool virtual_table_use_key(sqlite3_index_info *plan)
{
    for (int i = 0; i < plan->nConstraint; i++) {
        const struct sqlite3_index_constraint *constraint = &plan->aConstraint[i];
        if (constraint->usable && constraint->iColumn == 0 &&
            constraint->op == SQLITE_INDEX_CONSTRAINT_EQ) {
            plan->aConstraintUsage[i].argvIndex = 1;
            return true;
        }
    }
    return false;
}
