// A command that catches a signal to stop cannot act on it while it is stuck in a write.
#pragma once

// From a second after such a signal, standard output or error that is not being read is thrown
// away. Call it on the thread that writes, once the signals are caught.
void stall_guard_start(void);
