#include "host/guests/session.h"

#include <sys/eventfd.h>
#include <unistd.h>

struct GuestSession {
    SessionContext *context;
    RowId tenant;
    SessionQueue *queue;
    GuestIdentity identity;
    bool has_kallsyms;
    GThread *thread;
    int cancel_fd; // while there is a thread
};

GuestSession *guest_session_new(SessionContext *context, RowId tenant)
{
    GuestSession *session = g_new(GuestSession, 1);
    *session = (GuestSession){ context, tenant, session_queue_new(context->settings.is_endless) };
    return session;
}

void guest_session_free(GuestSession *session)
{
    guest_session_end(session, GUEST_CANCELLED);
    if (session->thread) {
        g_thread_join(session->thread);
        close(session->cancel_fd);
    }
    session_queue_free(session->queue);
    guest_identity_clear(&session->identity);
    g_free(session);
}

SessionQueue *guest_session_queue(GuestSession *session)
{
    return session->queue;
}

static void *run(void *data)
{
    GuestSession *session = data;
    session_thread_run(session->context, session->tenant, session->queue, session->cancel_fd);
    session_queue_advance(session->queue, GUEST_DONE);
    return NULL;
}

static void start_if_useful(GuestSession *session)
{
    const GuestNamesSettings *settings = &session->context->settings;
    GuestPhase phase = session_queue_await(session->queue, 0);
    bool is_time = phase == GUEST_COLLECTING ? settings->is_live : phase < GUEST_CANCELLED;
    bool has_means = session->has_kallsyms || guest_options_give_copies(settings->options) ||
                     guest_root_is_offered(settings->options, &session->identity);
    if (session->thread || !is_time || !has_means)
        return;
    session->cancel_fd = eventfd(0, EFD_CLOEXEC);
    session->thread = g_thread_new("guest", run, session);
}

void guest_session_identify(GuestSession *session, const GuestIdentity *identity)
{
    guest_identity_copy(&session->identity, identity);
    session_queue_set_identity(session->queue, &session->identity);
    start_if_useful(session);
}

GuestIdentity guest_session_identity(const GuestSession *session)
{
    return session->identity;
}

void guest_session_set_kallsyms(GuestSession *session, GBytes *text)
{
    session_queue_set_kallsyms(session->queue, text);
    session->has_kallsyms = true;
    start_if_useful(session);
}

void guest_session_end(GuestSession *session, GuestPhase phase)
{
    session_queue_advance(session->queue, phase);
    start_if_useful(session);
    // A copy of a root outlives its guest, but a login does not.
    bool has_login = guest_root_needs_login(session->context->settings.options, &session->identity);
    if (session->thread && (phase == GUEST_CANCELLED || (phase == GUEST_GONE && has_login)))
        eventfd_write(session->cancel_fd, 1);
}

bool guest_session_is_done(GuestSession *session)
{
    GuestPhase phase = session_queue_await(session->queue, 0);
    return session->thread ? phase == GUEST_DONE : phase != GUEST_COLLECTING;
}
