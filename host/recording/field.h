// A named value on its way into SQL. Each kind has its own way to say null.
#pragma once

#include "host/recording/rows.h"

#include <stdbool.h>
#include <stddef.h>

typedef struct {
    const char *name; // must outlive the writer: a literal
    const char *text;
    int64_t number;
    bool is_number;
} Field;

// An array of the fields, and their count.
#define FIELDS(...) (const Field[]){ __VA_ARGS__ }, sizeof((Field[]){ __VA_ARGS__ }) / sizeof(Field)

static inline Field field_text(const char *name, const char *text_or_null)
{
    return (Field){ .name = name, .text = text_or_null };
}

static inline Field field_figure(const char *name, Figure figure)
{
    return (Field){ .name = name, .number = figure, .is_number = figure >= 0 };
}

static inline Field field_id(const char *name, RowId id)
{
    return (Field){ .name = name, .number = id, .is_number = id > 0 };
}

static inline Field field_bits(const char *name, uint64_t bits)
{
    return (Field){ .name = name, .number = (int64_t)bits, .is_number = true };
}
