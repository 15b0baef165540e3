// The sandboxed child. Everything in this folder runs there, and never in virtprof itself.
#pragma once

#include "symbols/message.h"

// Confines this process, and answers requests until the socket closes. Returns the exit status.
int worker_run(void);

// Answers one request of protocol.h.
GVariant *worker_answer(const Message *request, GError **error);
