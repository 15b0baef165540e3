#include "host/guests/access/connection.h"

enum {
    LASTING_RETRY_S = 8,
    MAX_RETRY_S = 30,
    REFUSED_RETRY_S = 600, // failed logins are logged, and may get us banned
};

void guest_connection_clear(GuestConnection *connection)
{
    g_clear_pointer(&connection->root, guest_root_close);
    g_clear_error(&connection->fault);
}

static bool has_fault(const GuestConnection *connection, int code)
{
    return g_error_matches(connection->fault, GUEST_ERROR, code);
}

static void retry_in(GuestConnection *connection, int64_t seconds)
{
    connection->retry_us = g_get_monotonic_time() + seconds * G_TIME_SPAN_SECOND;
}

// Takes over FAULT. The delays start afresh after a root that has lasted.
static void lose_root(GuestConnection *connection, GError *fault)
{
    int64_t lasted_us = connection->root ? g_get_monotonic_time() - connection->opened_us : 0;
    int64_t delay_s = lasted_us > MAX_RETRY_S * G_TIME_SPAN_SECOND ? 0 : connection->retry_delay_s;
    guest_connection_clear(connection);
    connection->fault = fault;
    connection->retry_delay_s = has_fault(connection, GUEST_ERROR_REFUSED)
                                    ? REFUSED_RETRY_S
                                    : CLAMP(delay_s * 2, 1, MAX_RETRY_S);
    retry_in(connection, connection->retry_delay_s);
}

void guest_connection_open(GuestConnection *connection, const GuestIdentity *identity)
{
    connection->has_no_root = !guest_root_is_offered(connection->options, identity);
    if (connection->has_no_root)
        return;
    g_clear_error(&connection->fault);
    GError *fault = NULL;
    connection->root =
        guest_root_open(connection->options, identity, connection->cancel_fd, &fault);
    connection->opened_us = g_get_monotonic_time();
    connection->has_no_root = g_error_matches(fault, GUEST_ERROR, GUEST_ERROR_ABSENT) &&
                              guest_options_give_copies(connection->options);
    if (connection->has_no_root) {
        g_error_free(fault);
        retry_in(connection, MAX_RETRY_S);
    } else if (fault) {
        lose_root(connection, fault);
    }
}

bool guest_connection_check(GuestConnection *connection)
{
    const GError *fault = connection->root ? guest_root_fault(connection->root) : NULL;
    if (fault)
        lose_root(connection, g_error_copy(fault));
    return connection->root != NULL;
}

bool guest_connection_is_due(const GuestConnection *connection)
{
    return !connection->root && g_get_monotonic_time() >= connection->retry_us;
}

bool guest_connection_is_worth_last_try(const GuestConnection *connection)
{
    bool is_final =
        has_fault(connection, GUEST_ERROR_REFUSED) || has_fault(connection, GUEST_ERROR_SILENT);
    return is_final ? guest_connection_is_due(connection) : !connection->root;
}

bool guest_connection_has_failed(const GuestConnection *connection, bool or_lasting)
{
    return has_fault(connection, GUEST_ERROR_REFUSED) ||
           (or_lasting && connection->fault && connection->retry_delay_s >= LASTING_RETRY_S);
}
