// What the child does for each request of protocol.h.
#pragma once

#include "symbols/message.h"

// The body of the reply. It is not floating.
GVariant *handle_request(const Message *request, GError **error);
