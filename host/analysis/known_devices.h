// The devices that have the same address in every x86 guest.
#pragma once

#include <sqlite3.h>

// Defines two functions in SQL. known_device(access, address) is the name of such a device, or
// null. is_e1000_register(address) is whether an e1000 has a busy register at that offset, where no
// other device of QEMU's has one.
void known_devices_register(sqlite3 *database);
