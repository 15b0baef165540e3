// The SQL function has_cpu(list, cpu), for lists such as "0-3,8". It is null where the list is.
#pragma once

#include <sqlite3.h>

void cpu_list_register(sqlite3 *database);
