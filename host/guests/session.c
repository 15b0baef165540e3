#include "host/guests/session.h"

#include <sys/eventfd.h>
#include <unistd.h>

struct GuestVisit {
    GuestCommons *commons;
    RowId tenant;
    GuestInbox *inbox;
    GuestIdentity identity;
    bool has_kallsyms;
    GThread *thread;
    int cancel_fd; // while there is a thread
};

GuestVisit *guest_visit_new(GuestCommons *commons, RowId tenant)
{
    GuestVisit *visit = g_new(GuestVisit, 1);
    *visit = (GuestVisit){ commons, tenant, guest_inbox_new(commons->settings.is_endless) };
    return visit;
}

void guest_visit_free(GuestVisit *visit)
{
    guest_visit_end(visit, GUEST_CANCELLED);
    if (visit->thread) {
        g_thread_join(visit->thread);
        close(visit->cancel_fd);
    }
    guest_inbox_free(visit->inbox);
    guest_identity_clear(&visit->identity);
    g_free(visit);
}

GuestInbox *guest_visit_inbox(GuestVisit *visit)
{
    return visit->inbox;
}

static void *run(void *data)
{
    GuestVisit *visit = data;
    guest_work(visit->commons, visit->tenant, visit->inbox, visit->cancel_fd);
    guest_inbox_advance(visit->inbox, GUEST_DONE);
    return NULL;
}

static void start_if_of_use(GuestVisit *visit)
{
    const GuestNamesSettings *settings = &visit->commons->settings;
    GuestPhase phase = guest_inbox_await(visit->inbox, 0);
    bool is_time = phase == GUEST_COLLECTING ? settings->is_live : phase < GUEST_CANCELLED;
    bool has_means = visit->has_kallsyms || guest_options_give_copies(settings->options) ||
                     guest_root_is_offered(settings->options, &visit->identity);
    if (visit->thread || !is_time || !has_means)
        return;
    visit->cancel_fd = eventfd(0, EFD_CLOEXEC);
    visit->thread = g_thread_new("guest", run, visit);
}

void guest_visit_identify(GuestVisit *visit, const GuestIdentity *identity)
{
    guest_identity_copy(&visit->identity, identity);
    guest_inbox_set_identity(visit->inbox, &visit->identity);
    start_if_of_use(visit);
}

GuestIdentity guest_visit_identity(const GuestVisit *visit)
{
    return visit->identity;
}

void guest_visit_set_kallsyms(GuestVisit *visit, GBytes *text)
{
    guest_inbox_set_kallsyms(visit->inbox, text);
    visit->has_kallsyms = true;
    start_if_of_use(visit);
}

void guest_visit_end(GuestVisit *visit, GuestPhase phase)
{
    guest_inbox_advance(visit->inbox, phase);
    start_if_of_use(visit);
    // A copy of a root outlives its guest, but a login does not.
    bool has_login = guest_root_needs_login(visit->commons->settings.options, &visit->identity);
    if (visit->thread && (phase == GUEST_CANCELLED || (phase == GUEST_GONE && has_login)))
        eventfd_write(visit->cancel_fd, 1);
}

bool guest_visit_is_done(GuestVisit *visit)
{
    GuestPhase phase = guest_inbox_await(visit->inbox, 0);
    return visit->thread ? phase == GUEST_DONE : phase != GUEST_COLLECTING;
}
