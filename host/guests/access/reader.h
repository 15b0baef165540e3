// The child of files.c, and what the two say to each other over a SOCK_SEQPACKET pair.
#pragma once

#include "host/guests/memory/stamp.h"

#include <limits.h>
#include <stdint.h>

typedef enum {
    READER_SIZE,
    READER_STAMP,
    READER_STAMP_NO_LINK,
    READER_READ,
    READER_READ_OFTEN,   // a small file of a live /proc stays open for the next time
    READER_READ_STAMPED, // fails with EILSEQ unless the file has the request's stamp throughout
    READER_LIST,         // names, each ended by a slash
    READER_CONTAINER,    // the name of the container whose id stands for the path
} ReaderVerb;

typedef struct {
    ReaderVerb verb;
    int64_t max_size;
    GuestStamp stamp;
    char path[PATH_MAX];
} ReaderRequest;

// A request gets any number of replies that carry bytes, and then one that carries none. Such a
// last reply also tells whether the root could be opened.
typedef struct {
    int64_t result;   // in the last reply: the size that the file claims, or minus errno
    GuestStamp stamp; // in the last reply, where that was asked for
    char bytes[64 * 1024];
} ReaderReply;

#define READER_NAME "virtprof-files"

// Serves the socket that is its input, until that closes. Its argument is the root, from
// CHILD_EXTRA_FD if it has that.
int reader_main(char **argv);
