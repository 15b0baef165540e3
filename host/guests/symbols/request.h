// A guest's frame, or the container of its process, that wants a name; and the name that it gets.
#pragma once

#include "host/guests/memory/stamp.h"
#include "host/recording/rows.h"

#include <glib.h>
#include <stdbool.h>

typedef struct {
    RowId tenant;
    RowId process; // if it is about that row's container, and not about a frame
    RowId frame;
    RowId module; // the one that the frame has now
    bool is_kernel;
    uint64_t address;
    char *path; // of the file that holds the address, where that is known; else NULL
    uint64_t file_offset;
    GuestStamp stamp;   // that file had; no file with another gives the name
    pid_t pid;          // of a process that had the code mapped, or 0
    char *container_id; // at whose root the path starts, or NULL
    bool is_named;      // already, so that it only shows whether the guest is the one recorded
    // The boot that it belongs to is told by its id where that is known, else by the time, as
    // g_get_real_time() has it. With neither, it is taken for the present boot's.
    char *boot_id;
    int64_t seen_us;
} SymbolRequest;

// An array of SymbolRequest that owns their strings.
GArray *symbol_requests_new(void);
void symbol_requests_add(GArray *requests, const SymbolRequest *request);

// The strings may be NULL, and last only for the call. There is a module or a path.
typedef struct {
    const char *module;
    const char *path;
    const char *build_id;
    Figure file_offset;
    const char *function;
    char *const *inlined;
    bool is_inferred;
    uint32_t distance; // as in FrameName
} SymbolResult;

// Equal for results that can share a row of `module`.
char *symbol_result_module_key(const SymbolRequest *request, const SymbolResult *result);

// Equal for one version of the file that NAME stands for, in one container or in none.
char *guest_file_key(const char *name, GuestStamp stamp, const char *container_id);

// Where the work of a guest's thread goes. The calls come from that thread.
typedef struct {
    // Tells the id of a request's boot, before any result. It is NULL if that is unknown, as when
    // the guest has rebooted since. The function itself may be NULL.
    void (*settle)(void *data, const SymbolRequest *request, const char *boot_id);
    void (*deliver)(void *data, const SymbolRequest *request, const SymbolResult *result);
    // It is fatal if the guest's names are lost as a whole. TENANT is 0 if it is about none.
    void (*warn)(void *data, RowId tenant, const char *text, bool is_fatal);
    void *data;
    // Gets an array of GuestResource. It may be NULL where none is ever wanted.
    void (*name_devices)(void *data, RowId tenant, const GArray *resources);
    void (*name_container)(void *data, const SymbolRequest *request, const char *name);
} GuestSink;
