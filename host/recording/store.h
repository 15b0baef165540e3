// The writer's database, and the thread that changes it. The caller serializes all calls.
#pragma once

#include "host/recording/field.h"
#include "host/recording/safe_path.h"

typedef struct Store Store;

typedef struct {
    RowId id, caller, frame;
} NewStack;

// Lays out the schema in an empty database: the one at PLACE, which must outlive the store, or
// with no PLACE the one in memory at LOCATION.
Store *store_new(const char *location, const Place *place, GError **error);
void store_free(Store *store);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Store, store_free)

// These queue a change, with copies of the fields. BLOB, which is taken over, goes to `rows`.
void store_put(Store *store, const char *table, const Field *fields, size_t count, GBytes *blob);
void store_put_stack(Store *store, NewStack stack);
void store_run(Store *store, char *sql_taken);

// Hands the queued changes to the thread, as one transaction. It waits only if the thread has
// fallen very far behind, and fails if an earlier transaction did.
bool store_submit(Store *store, GError **error);

// Submits, and waits until all is written.
bool store_sync(Store *store, GError **error);

// From now on, a checkpoint follows each transaction.
void store_keep_journal_short(Store *store);

// Syncs, and folds the journal into the file.
bool store_close(Store *store, GError **error);

// Syncs, and goes on in a copy, which is made in the empty file SPARE and then takes the original's
// name. Whoever has the original open keeps it.
bool store_move(Store *store, const Place *spare, GError **error);

int64_t store_size(Store *store);
