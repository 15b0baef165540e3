"""Reads a profile.proto as it lies in the file. `go tool pprof` would renumber it first."""

import gzip
from collections import defaultdict


def take_varint(data, at):
    value = shift = 0
    while data[at] & 0x80:
        value, shift, at = value | (data[at] & 0x7F) << shift, shift + 7, at + 1
    return value | data[at] << shift, at + 1


def fields_of(data):
    """The values of each field, by its number."""
    fields, at = defaultdict(list), 0
    while at < len(data):
        key, at = take_varint(data, at)
        value, at = take_varint(data, at)
        if key & 7 == 2:
            value, at = data[at : at + value], at + value
        fields[key >> 3].append(value)
    return fields


class Profile:
    def __init__(self, gzipped):
        data = gzip.decompress(gzipped)
        fields = fields_of(data)
        self.size = len(data)
        self.samples = fields[2]
        self.mapping_ids, self.location_ids, self.function_ids = (
            [fields_of(message)[1][0] for message in fields[number]] for number in (3, 4, 5)
        )
        [self.duration_ns] = fields[10]
