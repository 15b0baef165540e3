// Why the kernel dropped packets on the host's interfaces. It says so from Linux 5.17.
#pragma once

#include "host/collect/source.h"

typedef struct DropReasons DropReasons;

// NULL with no error if the kernel gives no reasons.
DropReasons *drop_reasons_new(Writer *writer, GError **error);
void drop_reasons_free(DropReasons *reasons);

// Calls FUNC with the drops since the last call.
typedef void DropFunc(unsigned ifindex, NameId reason, Figure count, void *data);
void drop_reasons_take(DropReasons *reasons, DropFunc *func, void *data);
