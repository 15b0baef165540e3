// A thread's interpreted frames, as BPF writes them at a sample: a run of items, innermost first.
// It is the same for any interpreter. Names come as text, since an object's address may mean
// another function, or its process may be gone, by the time that user space could look.
#pragma once

#include <linux/types.h>

enum {
    MAX_INTERPRETED_FRAMES = 256,
    MAX_ITEM_LENGTH = 255,
};

typedef enum {
    ITEM_FILE,     // the source of the functions that follow
    ITEM_FUNCTION, // a frame
    // An address on the native stack. The frames since the last such item run in the native frame
    // that holds it.
    ITEM_NATIVE,
    ITEM_CUT, // the same, but the outer ones of those frames are missing, and nothing follows
} ItemKind;

// A name is made of code points, and is empty if it could not be read.
typedef struct {
    __u8 kind;
    __u8 width;  // of an element, in bytes
    __u8 length; // in elements
    __u8 elements[];
} Item;

// The keys by which BPF looks up a process's interpreter. Processes share a key only if they have
// one user and one mount namespace, so no tenant says how another's memory is read.
typedef struct {
    __u64 program; // shared by all that run the same executable
    __u64 image;   // shared by those that also have the same addresses, as after a fork
} ProcessKeys;
