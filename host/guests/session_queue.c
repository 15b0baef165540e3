#include "host/guests/session_queue.h"

enum {
    MAX_WAITING_QUESTIONS = 1 << 18
};

struct GuestInbox {
    GMutex lock;
    GCond wake;
    bool is_bounded;
    GuestPhase phase;
    GuestIdentity identity;
    GuestRoot *root;
    GArray *questions[GUEST_SPACE_COUNT];
    GBytes *kallsyms;  // set, and not yet taken
    bool has_kallsyms; // of this boot, taken or not
    bool is_kallsyms_new;
    bool is_outdated;
};

// Holds the lock to the end of the scope.
#define LOCK(inbox)                                                                                \
    g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&(inbox)->lock)

GuestInbox *guest_inbox_new(bool is_bounded)
{
    GuestInbox *inbox = g_new0(GuestInbox, 1);
    g_mutex_init(&inbox->lock);
    g_cond_init(&inbox->wake);
    inbox->is_bounded = is_bounded;
    for (GuestSpace space = 0; space < GUEST_SPACE_COUNT; space++)
        inbox->questions[space] = guest_questions_new();
    return inbox;
}

void guest_inbox_free(GuestInbox *inbox)
{
    for (GuestSpace space = 0; space < GUEST_SPACE_COUNT; space++)
        g_array_unref(inbox->questions[space]);
    guest_identity_clear(&inbox->identity);
    g_bytes_unref(inbox->kallsyms);
    g_cond_clear(&inbox->wake);
    g_mutex_clear(&inbox->lock);
    g_free(inbox);
}

void guest_inbox_set_identity(GuestInbox *inbox, const GuestIdentity *identity)
{
    LOCK(inbox);
    guest_identity_copy(&inbox->identity, identity);
}

void guest_inbox_get_identity(GuestInbox *inbox, GuestIdentity *identity)
{
    LOCK(inbox);
    guest_identity_copy(identity, &inbox->identity);
}

void guest_inbox_set_root(GuestInbox *inbox, GuestRoot *root)
{
    LOCK(inbox);
    g_clear_pointer(&inbox->root, guest_root_unref);
    inbox->root = root ? guest_root_ref(root) : NULL;
}

GuestRoot *guest_inbox_get_root(GuestInbox *inbox)
{
    LOCK(inbox);
    return inbox->root ? guest_root_ref(inbox->root) : NULL;
}

void guest_inbox_ask(GuestInbox *inbox, const GuestQuestion *question)
{
    LOCK(inbox);
    GArray *questions = inbox->questions[question->is_kernel ? GUEST_KERNEL : GUEST_USER];
    if (inbox->is_bounded && questions->len == MAX_WAITING_QUESTIONS)
        g_array_remove_range(questions, 0, questions->len / 2);
    guest_questions_add(questions, question);
}

bool guest_inbox_has_questions(GuestInbox *inbox, GuestSpace space)
{
    LOCK(inbox);
    return inbox->questions[space]->len > 0 && inbox->phase < GUEST_CANCELLED;
}

GArray *guest_inbox_take_questions(GuestInbox *inbox, GuestSpace space)
{
    LOCK(inbox);
    GArray *questions = inbox->questions[space];
    inbox->questions[space] = guest_questions_new();
    return questions;
}

void guest_inbox_set_kallsyms(GuestInbox *inbox, GBytes *text)
{
    LOCK(inbox);
    // At a reboot, what still waits may be of either boot.
    bool is_reboot = inbox->has_kallsyms && !text;
    for (GuestSpace space = 0; space < GUEST_SPACE_COUNT && is_reboot; space++)
        g_array_set_size(inbox->questions[space], 0);
    inbox->is_outdated |= inbox->has_kallsyms;
    inbox->has_kallsyms = text != NULL;
    inbox->is_kallsyms_new = true;
    g_bytes_unref(inbox->kallsyms);
    inbox->kallsyms = text ? g_bytes_ref(text) : NULL;
}

static bool take_flag(bool *flag)
{
    bool was_set = *flag;
    *flag = false;
    return was_set;
}

bool guest_inbox_take_kallsyms(GuestInbox *inbox, GBytes **text)
{
    LOCK(inbox);
    *text = g_steal_pointer(&inbox->kallsyms);
    return take_flag(&inbox->is_kallsyms_new);
}

void guest_inbox_note_outdated(GuestInbox *inbox)
{
    LOCK(inbox);
    inbox->is_outdated = true;
}

bool guest_inbox_take_outdated(GuestInbox *inbox)
{
    LOCK(inbox);
    return take_flag(&inbox->is_outdated);
}

void guest_inbox_advance(GuestInbox *inbox, GuestPhase phase)
{
    LOCK(inbox);
    inbox->phase = MAX(inbox->phase, phase);
    g_cond_signal(&inbox->wake);
}

GuestPhase guest_inbox_await(GuestInbox *inbox, int64_t until_us)
{
    LOCK(inbox);
    if (until_us && inbox->phase == GUEST_COLLECTING)
        g_cond_wait_until(&inbox->wake, &inbox->lock, until_us);
    return inbox->phase;
}
