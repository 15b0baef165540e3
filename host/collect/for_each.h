// A loop over a GHashTable, whose body must not add or remove entries.
#pragma once

#include <glib.h>

#define FOR_EACH_VALUE(Type, value, table)                                                         \
    for (GHashTableIter iterator, *once = (g_hash_table_iter_init(&iterator, table), &iterator);   \
         once; once = NULL)                                                                        \
        for (typeof(Type) *(value); g_hash_table_iter_next(&iterator, NULL, (void **)&(value));)
