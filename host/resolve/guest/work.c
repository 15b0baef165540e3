#include "host/resolve/guest/work.h"

#include "host/recording/error.h"
#include "host/resolve/guest/namer.h"

#define SECOND G_TIME_SPAN_SECOND

enum {
    MAX_RETRY_S = 30,
    REFUSED_RETRY_S = 600, // failed logins are logged, and may get us banned
};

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
    int cancel_fd;
    GuestNamer *namer;
    GuestIdentity identity; // these two as of the start of the round
    GuestPhase phase;
    GuestRoot *root;
    bool has_no_root;
    GError *fault; // why the root is out of reach
    int64_t retry_us;
    int64_t retry_delay_s;
    int64_t watch_us;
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

// Takes over FAULT. One that may pass is told only if it lasts to the end, where there is an end.
static void lose_root(Work *work, GError *fault)
{
    g_clear_pointer(&work->root, guest_root_free);
    g_clear_error(&work->fault);
    work->fault = fault;
    bool is_refused = g_error_matches(fault, GUEST_ERROR, GUEST_ERROR_REFUSED);
    work->retry_delay_s =
        is_refused ? REFUSED_RETRY_S : CLAMP(work->retry_delay_s * 2, 1, MAX_RETRY_S);
    work->retry_us = g_get_monotonic_time() + work->retry_delay_s * SECOND;
    if (is_refused || (work->settings->is_endless && work->retry_delay_s > 4))
        warn(work, fault->message, LOSS_OF_ALL);
}

static bool check_root(Work *work)
{
    const GError *fault = work->root ? guest_files_fault(guest_root_files(work->root)) : NULL;
    if (fault)
        lose_root(work, g_error_copy(fault));
    return work->root != NULL;
}

static void check_boot(Work *work)
{
    guest_files_begin_job(guest_root_files(work->root));
    if (guest_namer_check_boot(work->namer, work->root)) {
        warn_of_reboot(work);
        guest_inbox_note_outdated(work->inbox);
        if (work->settings->is_endless)
            memset(work->has_warned, 0, sizeof work->has_warned);
    }
    check_root(work);
}

static void reach_root(Work *work)
{
    const GuestOptions *options = work->settings->options;
    work->has_no_root = !guest_root_is_offered(options, &work->identity);
    if (!work->has_no_root) {
        GError *fault = NULL;
        take_turn(work);
        work->root = guest_root_open(options, &work->identity, work->cancel_fd, &fault);
        end_turn(work);
        work->has_no_root = g_error_matches(fault, GUEST_ERROR, GUEST_ERROR_ABSENT) &&
                            guest_options_give_copies(options);
        if (work->has_no_root) {
            g_clear_error(&fault);
            work->retry_us = g_get_monotonic_time() + MAX_RETRY_S * SECOND;
        }
        if (fault)
            lose_root(work, fault);
        else
            g_clear_error(&work->fault);
    }
    if (work->root)
        check_boot(work);
}

// The rest after a piece of work grows with it, so that a slow guest is left mostly in peace.
static int64_t next_time_us(int64_t start_us, int64_t least_s, int64_t most_s)
{
    int64_t took_us = g_get_monotonic_time() - start_us;
    return start_us + took_us + CLAMP(4 * took_us, least_s * SECOND - took_us, most_s * SECOND);
}

static void watch(Work *work)
{
    int64_t start_us = g_get_monotonic_time();
    if (!work->root || !work->settings->watch || start_us < work->watch_us ||
        (guest_root_is_bare(work->root) && g_atomic_int_get(&work->commons->borrowers) > 1))
        return;
    guest_files_begin_job(guest_root_files(work->root));
    work->settings->watch(work->tenant, work->root, work->settings->watch_data);
    work->watch_us = next_time_us(start_us, 1, 3);
    // A login breaks with a reboot, but a root that someone else mounted may carry on.
    if (!guest_root_needs_login(work->settings->options, &work->identity))
        check_boot(work);
    if (check_root(work))
        work->retry_delay_s = 0;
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
            (work->has_no_root && guest_options_give_copies(work->settings->options)));
}

// The boot is checked after the questions are taken, so none of them can be of a later one.
static void answer(Work *work, GuestSpace space)
{
    int64_t start_us = g_get_monotonic_time();
    g_autoptr(GArray) questions = guest_inbox_take_questions(work->inbox, space);
    take_kallsyms(work);
    if (work->root)
        check_boot(work);

    g_autoptr(GError) error = NULL;
    bool needs_root = !can_do_without_root(work, space);
    if (work->root || !needs_root) {
        if (guest_namer_sift(work->namer, questions))
            warn_of_reboot(work);
        if (space == GUEST_KERNEL)
            guest_namer_answer_kernel(work->namer, work->root, questions, &error);
        else
            guest_namer_answer_user(work->namer, work->root, questions, &error);
    }
    if (!check_root(work) && needs_root)
        put_back(work, questions);
    else if (g_error_matches(error, GUEST_ERROR, GUEST_ERROR_CHANGED))
        warn(work, error->message, LOSS_TO_CHANGE);
    else if (error)
        warn(work, error->message, space == GUEST_KERNEL ? LOSS_OF_ALL : LOSS_OF_SOME);
    work->answer_us[space] = space == GUEST_USER ? next_time_us(start_us, 2, 30) : 0;
}

// What takes nothing from the guest is answered at once. The rest loads it, and so waits until the
// samples have been taken, if that is ever so.
static void answer_if_due(Work *work, GuestSpace space)
{
    bool has_own = space == GUEST_KERNEL && guest_namer_has_own_kallsyms(work->namer);
    bool is_time = work->phase != GUEST_COLLECTING ||
                   (work->settings->is_endless && g_get_monotonic_time() >= work->answer_us[space]);
    if (!guest_inbox_has_questions(work->inbox, space) ||
        !(has_own || (is_time && (work->root || can_do_without_root(work, space)))))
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

static int64_t next_round_us(const Work *work)
{
    int64_t now_us = g_get_monotonic_time();
    return work->watch_us > now_us ? MIN(work->watch_us, now_us + SECOND) : now_us + SECOND;
}

static void work_while_collecting(Work *work)
{
    for (int64_t at_us = 0; begin_round(work, at_us); at_us = next_round_us(work)) {
        if (!work->root && g_get_monotonic_time() >= work->retry_us)
            reach_root(work);
        watch(work);
        for (GuestSpace space = 0; space < GUEST_SPACE_COUNT; space++)
            answer_if_due(work, space);
    }
}

// A guest that has just kept us waiting is not given a second chance to.
static bool is_worth_last_try(const Work *work)
{
    bool is_final = g_error_matches(work->fault, GUEST_ERROR, GUEST_ERROR_REFUSED) ||
                    g_error_matches(work->fault, GUEST_ERROR, GUEST_ERROR_SILENT);
    return !is_final || g_get_monotonic_time() >= work->retry_us;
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
    for (int tries = work->root ? 2 : 1; tries > 0; tries--) {
        if (!work->root && !has_gone_too && has_questions(work) && is_worth_last_try(work))
            reach_root(work);
        for (GuestSpace space = 0; space < GUEST_SPACE_COUNT; space++)
            answer_if_due(work, space);
    }
    bool is_absent = g_error_matches(work->fault, GUEST_ERROR, GUEST_ERROR_ABSENT);
    if (has_gone_too && !work->settings->is_endless)
        warn(work,
             "it was shut down or destroyed during the recording, before its symbols were read",
             LOSS_OF_ALL);
    else if (work->fault && !has_gone_too && (!is_absent || has_questions(work)))
        warn(work, work->fault->message, LOSS_OF_ALL);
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
    Work work = { commons, settings, tenant, inbox, cancel_fd, namer };
    work_while_collecting(&work);
    work_at_end(&work);
    settle_the_rest(&work);

    guest_root_free(work.root);
    g_clear_error(&work.fault);
    guest_identity_clear(&work.identity);
}
