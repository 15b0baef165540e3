// Packs the rows of a tally into bytes, and back. docs/format.md has the layout.
#pragma once

#include "host/recording/tally.h"

GBytes *block_pack(const Tally *tally);

bool block_is_sound(const uint8_t *data, size_t size);

// Adds the block's rows to TALLY. Sums that the block lacks are unknown, and those that the tally
// lacks are passed over. Returns false, and adds nothing, if the block is not sound.
bool block_unpack(const uint8_t *data, size_t size, Tally *tally);
