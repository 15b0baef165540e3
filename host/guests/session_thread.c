#include "host/guests/session_thread.h"

#include "host/guests/access/connection.h"
#include "host/guests/symbols/namer.h"
#include "host/recording/error.h"

// What a warning is about. A guest gets one of each kind at most.
typedef enum {
    LOSS_OF_SOME,   // of its user names; not told after a loss of all
    LOSS_OF_ALL,    // of its kernel's names, or of all that it has
    LOSS_TO_CHANGE, // of the names in a file that is not the one sampled
    LOSS_KINDS,
} Loss;

typedef struct {
    GuestCommons *commons;
    const GuestNamesSettings *settings;
    RowId tenant;
    GuestInbox *inbox;
    GuestNamer *namer;
    GuestConnection connection;
    GuestIdentity identity; // these two as of the start of the round
    GuestPhase phase;
    int64_t boot_check_us;
    int64_t answer_us[GUEST_SPACE_COUNT];
    bool has_warned[LOSS_KINDS];
} Work;

static void warn(Work *work, const char *message, Loss loss)
{
    if (work->has_warned[loss] || (loss == LOSS_OF_SOME && work->has_warned[LOSS_OF_ALL]) ||
        guest_inbox_await(work->inbox, 0) == GUEST_CANCELLED)
        return;
    const GuestSink *sink = &work->commons->sink;
    g_autofree char *text = g_strdup_printf("%s: %s", work->identity.name ?: "a guest", message);
    sink->warn(sink->data, work->tenant, text, loss == LOSS_OF_ALL);
    work->has_warned[loss] = true;
}

static void warn_of_reboot(Work *work)
{
    warn(work,
         work->settings->is_live
             ? "it has booted or rebooted during the recording; its samples from before have no "
               "names"
             : "it has rebooted since the recording, so its symbols no longer fit" HINT
               "give --guest-ssh to `record` itself, or --guestkallsyms with a copy from that boot",
         LOSS_OF_ALL);
}

static void take_turn(Work *work)
{
    g_async_queue_pop(work->commons->turns);
}

static void end_turn(Work *work)
{
    g_async_queue_push(work->commons->turns, work->commons);
}

// A fault that may pass is told only if it lasts to the end, where there is an end.
static bool check_root(Work *work)
{
    bool has_root = guest_connection_check(&work->connection);
    if (guest_connection_has_failed(&work->connection, work->settings->is_endless))
        warn(work, work->connection.fault->message, LOSS_OF_ALL);
    return has_root;
}

static void check_boot(Work *work)
{
    GuestRoot *root = work->connection.root;
    if (root)
        guest_files_begin_job(guest_root_files(root));
    if (root && guest_namer_check_boot(work->namer, root)) {
        warn_of_reboot(work);
        guest_inbox_note_outdated(work->inbox);
        if (work->settings->is_endless)
            memset(work->has_warned, 0, sizeof work->has_warned);
    }
    check_root(work);
}

static void reach_root(Work *work)
{
    take_turn(work);
    guest_connection_open(&work->connection, &work->identity);
    end_turn(work);
    check_boot(work);
}

// A login breaks with a reboot, but a root that someone else mounted may carry on.
static void watch_root(Work *work)
{
    int64_t start_us = g_get_monotonic_time();
    if (check_root(work) && start_us >= work->boot_check_us &&
        !guest_root_needs_login(work->settings->options, &work->identity)) {
        check_boot(work);
        work->boot_check_us = guest_rest_until_us(start_us, 1, 3);
    }
    GuestRoot *root = work->connection.root;
    bool may_be_anothers =
        root && guest_root_is_bare(root) && g_atomic_int_get(&work->commons->borrowers) > 1;
    guest_inbox_set_root(work->inbox, may_be_anothers ? NULL : root);
}

static void put_back(Work *work, const GArray *questions)
{
    for (guint i = 0; i < questions->len; i++)
        guest_inbox_ask(work->inbox, &g_array_index(questions, GuestQuestion, i));
}

static void take_kallsyms(Work *work)
{
    g_autoptr(GBytes) text = NULL;
    g_autoptr(GError) error = NULL;
    if (guest_inbox_take_kallsyms(work->inbox, &text) &&
        !guest_namer_set_kallsyms(work->namer, text, &error))
        warn(work, error->message, LOSS_OF_ALL);
}

static bool can_do_without_root(const Work *work, GuestSpace space)
{
    return space == GUEST_KERNEL &&
           (guest_namer_has_own_kallsyms(work->namer) ||
            (work->connection.has_no_root && guest_options_give_copies(work->settings->options)));
}

// The boot is checked after the questions are taken, so none of them can be of a later one.
static void answer(Work *work, GuestSpace space)
{
    int64_t start_us = g_get_monotonic_time();
    g_autoptr(GArray) questions = guest_inbox_take_questions(work->inbox, space);
    take_kallsyms(work);
    check_boot(work);

    g_autoptr(GError) error = NULL;
    bool needs_root = !can_do_without_root(work, space);
    if (work->connection.root || !needs_root) {
        if (guest_namer_sift(work->namer, questions))
            warn_of_reboot(work);
        if (space == GUEST_KERNEL)
            guest_namer_answer_kernel(work->namer, work->connection.root, questions, &error);
        else
            guest_namer_answer_user(work->namer, work->connection.root, questions, &error);
    }
    if (!check_root(work) && needs_root)
        put_back(work, questions);
    else if (g_error_matches(error, GUEST_ERROR, GUEST_ERROR_CHANGED))
        warn(work, error->message, LOSS_TO_CHANGE);
    else if (error)
        warn(work, error->message, space == GUEST_KERNEL ? LOSS_OF_ALL : LOSS_OF_SOME);
    work->answer_us[space] = space == GUEST_USER ? guest_rest_until_us(start_us, 2, 30) : 0;
}

// What takes nothing from the guest is answered at once. The rest loads it, and so waits until the
// samples have been taken, if that is ever so.
static void answer_if_due(Work *work, GuestSpace space)
{
    bool has_own = space == GUEST_KERNEL && guest_namer_has_own_kallsyms(work->namer);
    bool is_time = work->phase != GUEST_COLLECTING ||
                   (work->settings->is_endless && g_get_monotonic_time() >= work->answer_us[space]);
    if (!guest_inbox_has_questions(work->inbox, space) ||
        !(has_own || (is_time && (work->connection.root || can_do_without_root(work, space)))))
        return;
    take_turn(work);
    answer(work, space);
    end_turn(work);
}

// Returns false once collecting is over.
static bool begin_round(Work *work, int64_t at_us)
{
    work->phase = guest_inbox_await(work->inbox, at_us);
    guest_inbox_get_identity(work->inbox, &work->identity);
    take_kallsyms(work);
    return work->phase == GUEST_COLLECTING;
}

static void work_while_collecting(Work *work)
{
    for (int64_t at_us = 0; begin_round(work, at_us);
         at_us = g_get_monotonic_time() + G_TIME_SPAN_SECOND) {
        if (guest_connection_is_due(&work->connection))
            reach_root(work);
        watch_root(work);
        for (GuestSpace space = 0; space < GUEST_SPACE_COUNT; space++)
            answer_if_due(work, space);
    }
    guest_inbox_set_root(work->inbox, NULL);
}

static bool has_questions(Work *work)
{
    return guest_inbox_has_questions(work->inbox, GUEST_KERNEL) ||
           guest_inbox_has_questions(work->inbox, GUEST_USER);
}

static void work_at_end(Work *work)
{
    bool has_gone_too = work->phase == GUEST_GONE &&
                        guest_root_needs_login(work->settings->options, &work->identity);
    // A connection may turn out to have been lost, to a reboot for one.
    for (int tries = work->connection.root ? 2 : 1; tries > 0; tries--) {
        if (!has_gone_too && has_questions(work) &&
            guest_connection_is_worth_last_try(&work->connection))
            reach_root(work);
        for (GuestSpace space = 0; space < GUEST_SPACE_COUNT; space++)
            answer_if_due(work, space);
    }
    bool is_absent = g_error_matches(work->connection.fault, GUEST_ERROR, GUEST_ERROR_ABSENT);
    if (has_gone_too && !work->settings->is_endless)
        warn(work,
             "it was shut down or destroyed during the recording, before its symbols were read",
             LOSS_OF_ALL);
    else if (work->connection.fault && !has_gone_too && (!is_absent || has_questions(work)))
        warn(work, work->connection.fault->message, LOSS_OF_ALL);
}

// What stays unanswered is still marked with its boot, for `symbolize`.
static void settle_the_rest(Work *work)
{
    for (GuestSpace space = 0; space < GUEST_SPACE_COUNT; space++) {
        g_autoptr(GArray) questions = guest_inbox_take_questions(work->inbox, space);
        guest_namer_sift(work->namer, questions);
    }
}

void guest_work(GuestCommons *commons, RowId tenant, GuestInbox *inbox, int cancel_fd)
{
    const GuestNamesSettings *settings = &commons->settings;
    g_autoptr(GuestNamer) namer = guest_namer_new(settings->options, settings->debug_dirs,
                                                  &commons->sink, &commons->borrowers);
    Work work = { commons, settings, tenant, inbox, namer, { settings->options, cancel_fd } };
    work_while_collecting(&work);
    work_at_end(&work);
    settle_the_rest(&work);

    guest_connection_clear(&work.connection);
    guest_identity_clear(&work.identity);
}
