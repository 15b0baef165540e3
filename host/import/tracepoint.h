// Decodes the binary record of a tracepoint, by the format that came with the file.
#pragma once

#include "host/import/trace.h"

typedef enum {
    FIELD_OWN_COMM,
    FIELD_OWN_TID,
    FIELD_CONTEXT,
    FIELD_COMM,
    FIELD_TID,
    FIELD_STATE,
    FIELD_CPU,
    FIELD_VCPU_ID,
    FIELD_REASON,
    FIELD_ISA,
    FIELD_ARM_CLASS,
    FIELD_FLAG,
    FIELD_LENGTH_NS,
    FIELD_ADDRESS,
    FIELD_COUNT,
} TracepointField;

typedef struct {
    uint16_t offset;
    uint16_t size;   // 0 where the format lacks the field
    bool is_dynamic; // the field says where in the record the value is
} FieldPlace;

typedef struct {
    TraceKind kind;
    bool is_big_endian;
    FieldPlace fields[FIELD_COUNT];
} Tracepoint;

typedef struct {
    int offset;
    int size;
    bool is_dynamic;
    bool is_plain; // neither a pointer nor an array
} FormatField;

// A tracepoint's format, wherever it came from.
typedef struct {
    const char *name;
    bool is_big_endian;
    bool (*find)(void *data, const char *field_name, FormatField *field);
    void *data;
} TracepointFormat;

// Fails if the format lacks a field that we need, or if one has an impossible size.
bool tracepoint_bind(Tracepoint *tracepoint, const TracepointFormat *format, GError **error);

// Sets the event's kind, its current TID and what is particular to the kind. Fails if the record is
// shorter than its format.
bool tracepoint_decode(const Tracepoint *tracepoint, const void *record, size_t size,
                       TraceEvent *event);
