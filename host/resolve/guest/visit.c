#include "host/resolve/guest/visit.h"

#include "host/recording/error.h"
#include "host/resolve/guest/namer.h"

#include <sys/eventfd.h>
#include <unistd.h>

#define SECOND G_TIME_SPAN_SECOND

enum {
    MAX_WAITING_QUESTIONS = 1 << 18,
    MAX_RETRY_S = 30,
    REFUSED_RETRY_S = 600, // failed logins are logged, and may get us banned
};

typedef enum {
    SPACE_KERNEL,
    SPACE_USER,
    SPACE_COUNT,
} Space;

struct GuestVisit {
    GuestCommons *commons;
    RowId tenant;
    GThread *thread; // NULL until there is a way to name anything
    int cancel_fd;
    int is_cancelled; // atomic

    // Shared, under the lock.
    GMutex lock;
    GCond wake;
    GuestIdentity identity; // it owns the strings
    GArray *questions[SPACE_COUNT];
    GBytes *kallsyms;  // given, and not yet taken
    bool has_kallsyms; // of this boot, taken or not
    bool is_kallsyms_new;
    bool has_rebooted;
    bool is_finishing;
    bool is_gone;
    bool is_done;
};

// What only the guest's thread knows.
typedef struct {
    GuestVisit *visit;
    const GuestNamesSettings *settings;
    GuestIdentity identity;
    bool is_last_round;
    bool is_gone;
    GuestNamer *namer;
    GuestRoot *root;
    bool has_no_root;
    GError *fault; // why the root is out of reach
    int64_t retry_us;
    int64_t retry_delay_s;
    int64_t watch_us;
    int64_t answer_us[SPACE_COUNT];
    bool has_warned;
} Work;

static void identity_set(GuestIdentity *identity, const GuestIdentity *source)
{
    GuestIdentity copy = { g_strdup(source->name), g_strdup(source->address), source->host_pid };
    g_free((char *)identity->name);
    g_free((char *)identity->address);
    *identity = copy;
}

static bool has_copies(const GuestOptions *options)
{
    return options && (options->kallsyms || options->modules || options->vmlinux);
}

static void warn(Work *work, const char *message, bool is_fatal)
{
    if (work->has_warned || g_atomic_int_get(&work->visit->is_cancelled))
        return;
    const GuestSink *sink = &work->visit->commons->sink;
    g_autofree char *text = g_strdup_printf("%s: %s", work->identity.name ?: "a guest", message);
    sink->warn(sink->data, text, is_fatal);
    work->has_warned = true;
}

static void warn_of_reboot(Work *work)
{
    warn(work,
         work->settings->is_live
             ? "it has booted or rebooted during the recording; its samples from before have no "
               "names"
             : "it has rebooted since the recording, so its symbols no longer fit" HINT
               "give --guest-ssh to `record` itself, or --guestkallsyms with a copy from that boot",
         true);
}

static void take_turn(Work *work)
{
    g_async_queue_pop(work->visit->commons->turns);
}

static void end_turn(Work *work)
{
    g_async_queue_push(work->visit->commons->turns, work->visit->commons);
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
        warn(work, fault->message, true);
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
        g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&work->visit->lock);
        work->visit->has_rebooted = true;
        work->has_warned = work->has_warned && !work->settings->is_endless;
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
        work->root = guest_root_open(options, &work->identity, work->visit->cancel_fd, &fault);
        end_turn(work);
        work->has_no_root =
            g_error_matches(fault, GUEST_ERROR, GUEST_ERROR_ABSENT) && has_copies(options);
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
        (guest_root_is_bare(work->root) && g_atomic_int_get(&work->visit->commons->borrowers) > 1))
        return;
    guest_files_begin_job(guest_root_files(work->root));
    work->settings->watch(work->visit->tenant, work->root, work->settings->watch_data);
    work->watch_us = next_time_us(start_us, 1, 3);
    if (check_root(work))
        work->retry_delay_s = 0;
}

static GArray *take_questions(GuestVisit *visit, Space space)
{
    g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&visit->lock);
    GArray *questions = visit->questions[space];
    visit->questions[space] = guest_questions_new();
    return questions;
}

static void put_back(GuestVisit *visit, const GArray *questions)
{
    for (guint i = 0; i < questions->len; i++)
        guest_visit_ask(visit, &g_array_index(questions, GuestQuestion, i));
}

static unsigned count_questions(GuestVisit *visit, Space space)
{
    g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&visit->lock);
    return visit->questions[space]->len;
}

static void take_kallsyms(Work *work)
{
    GuestVisit *visit = work->visit;
    g_mutex_lock(&visit->lock);
    bool is_new = visit->is_kallsyms_new;
    g_autoptr(GBytes) text = g_steal_pointer(&visit->kallsyms);
    visit->is_kallsyms_new = false;
    g_mutex_unlock(&visit->lock);

    g_autoptr(GError) error = NULL;
    if (is_new && !guest_namer_set_kallsyms(work->namer, text, &error))
        warn(work, error->message, true);
}

static bool can_do_without_root(const Work *work, Space space)
{
    return space == SPACE_KERNEL && (guest_namer_has_own_kallsyms(work->namer) ||
                                     (work->has_no_root && has_copies(work->settings->options)));
}

// The boot is checked after the questions are taken, so none of them can be of a later one.
static void answer(Work *work, Space space)
{
    int64_t start_us = g_get_monotonic_time();
    g_autoptr(GArray) questions = take_questions(work->visit, space);
    take_kallsyms(work);
    if (work->root)
        check_boot(work);

    g_autoptr(GError) error = NULL;
    bool needs_root = !can_do_without_root(work, space);
    if (work->root || !needs_root) {
        if (guest_namer_sift(work->namer, questions))
            warn_of_reboot(work);
        if (space == SPACE_KERNEL)
            guest_namer_answer_kernel(work->namer, work->root, questions, &error);
        else
            guest_namer_answer_user(work->namer, work->root, questions, &error);
    }
    if (!check_root(work) && needs_root)
        put_back(work->visit, questions);
    else if (error)
        warn(work, error->message, space == SPACE_KERNEL);
    work->answer_us[space] = space == SPACE_USER ? next_time_us(start_us, 2, 30) : 0;
}

// What takes nothing from the guest is answered at once. The rest loads it, and so waits until the
// samples have been taken, if that is ever so.
static void answer_if_due(Work *work, Space space)
{
    bool has_own = space == SPACE_KERNEL && guest_namer_has_own_kallsyms(work->namer);
    bool is_time = work->is_last_round ||
                   (work->settings->is_endless && g_get_monotonic_time() >= work->answer_us[space]);
    if (!count_questions(work->visit, space) ||
        !(has_own || (is_time && (work->root || can_do_without_root(work, space)))))
        return;
    take_turn(work);
    answer(work, space);
    end_turn(work);
}

// Returns false in the last round.
static bool begin_round(Work *work, bool waits)
{
    GuestVisit *visit = work->visit;
    g_mutex_lock(&visit->lock);
    int64_t now_us = g_get_monotonic_time();
    int64_t until_us =
        work->watch_us > now_us ? MIN(work->watch_us, now_us + SECOND) : now_us + SECOND;
    if (waits && !visit->is_finishing)
        g_cond_wait_until(&visit->wake, &visit->lock, until_us);
    identity_set(&work->identity, &visit->identity);
    work->is_last_round = visit->is_finishing;
    work->is_gone = visit->is_gone;
    g_mutex_unlock(&visit->lock);
    take_kallsyms(work);
    return !work->is_last_round;
}

static void work_while_collecting(Work *work)
{
    for (bool waits = false; begin_round(work, waits); waits = true) {
        if (!work->root && g_get_monotonic_time() >= work->retry_us)
            reach_root(work);
        watch(work);
        for (Space space = 0; space < SPACE_COUNT; space++)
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

static bool has_questions(GuestVisit *visit)
{
    return count_questions(visit, SPACE_KERNEL) || count_questions(visit, SPACE_USER);
}

static void work_at_end(Work *work)
{
    bool has_gone_too =
        work->is_gone && guest_root_needs_login(work->settings->options, &work->identity);
    // A connection may turn out to have been lost, to a reboot for one.
    for (int tries = work->root ? 2 : 1; tries > 0; tries--) {
        if (!work->root && !has_gone_too && has_questions(work->visit) && is_worth_last_try(work))
            reach_root(work);
        for (Space space = 0; space < SPACE_COUNT; space++)
            answer_if_due(work, space);
    }
    bool is_absent = g_error_matches(work->fault, GUEST_ERROR, GUEST_ERROR_ABSENT);
    if (has_gone_too && !work->settings->is_endless)
        warn(work,
             "it was shut down or destroyed during the recording, before its symbols were read",
             true);
    else if (work->fault && !has_gone_too && (!is_absent || has_questions(work->visit)))
        warn(work, work->fault->message, true);
}

// What stays unanswered is still marked with its boot, for `symbolize`.
static void settle_the_rest(Work *work)
{
    for (Space space = 0; space < SPACE_COUNT; space++) {
        g_autoptr(GArray) questions = take_questions(work->visit, space);
        guest_namer_sift(work->namer, questions);
    }
}

static void *run(void *data)
{
    GuestVisit *visit = data;
    GuestCommons *commons = visit->commons;
    const GuestNamesSettings *settings = &commons->settings;
    g_autoptr(GuestNamer) namer = guest_namer_new(settings->options, settings->debug_dirs,
                                                  &commons->sink, &commons->borrowers);
    Work work = { .visit = visit, .settings = settings, .namer = namer };
    work_while_collecting(&work);
    work_at_end(&work);
    settle_the_rest(&work);

    guest_root_free(work.root);
    g_clear_error(&work.fault);
    identity_set(&work.identity, &(GuestIdentity){ 0 });
    g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&visit->lock);
    visit->is_done = true;
    return NULL;
}

static void start_if_of_use(GuestVisit *visit)
{
    const GuestNamesSettings *settings = &visit->commons->settings;
    bool has_means = visit->has_kallsyms || has_copies(settings->options) ||
                     guest_root_is_offered(settings->options, &visit->identity);
    if (visit->thread || !has_means || !(settings->is_live || visit->is_finishing))
        return;
    visit->cancel_fd = eventfd(0, EFD_CLOEXEC);
    visit->thread = g_thread_new("guest", run, visit);
}

GuestVisit *guest_visit_new(GuestCommons *commons, RowId tenant)
{
    GuestVisit *visit = g_new(GuestVisit, 1);
    *visit = (GuestVisit){ .commons = commons, .tenant = tenant, .cancel_fd = -1 };
    g_mutex_init(&visit->lock);
    g_cond_init(&visit->wake);
    for (Space space = 0; space < SPACE_COUNT; space++)
        visit->questions[space] = guest_questions_new();
    return visit;
}

static void set_finishing(GuestVisit *visit, bool is_gone)
{
    g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&visit->lock);
    visit->is_finishing = true;
    visit->is_gone |= is_gone;
    g_cond_signal(&visit->wake);
}

void guest_visit_cancel(GuestVisit *visit)
{
    g_atomic_int_set(&visit->is_cancelled, true);
    for (Space space = 0; space < SPACE_COUNT; space++)
        g_array_unref(take_questions(visit, space));
    set_finishing(visit, true);
    if (visit->thread)
        eventfd_write(visit->cancel_fd, 1);
}

void guest_visit_free(GuestVisit *visit)
{
    guest_visit_cancel(visit);
    if (visit->thread) {
        g_thread_join(visit->thread);
        close(visit->cancel_fd);
    }
    for (Space space = 0; space < SPACE_COUNT; space++)
        g_array_unref(visit->questions[space]);
    identity_set(&visit->identity, &(GuestIdentity){ 0 });
    g_bytes_unref(visit->kallsyms);
    g_cond_clear(&visit->wake);
    g_mutex_clear(&visit->lock);
    g_free(visit);
}

void guest_visit_identify(GuestVisit *visit, const GuestIdentity *identity)
{
    g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&visit->lock);
    identity_set(&visit->identity, identity);
    start_if_of_use(visit);
}

GuestIdentity guest_visit_identity(const GuestVisit *visit)
{
    return visit->identity;
}

void guest_visit_ask(GuestVisit *visit, const GuestQuestion *question)
{
    g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&visit->lock);
    GArray *questions = visit->questions[question->is_kernel ? SPACE_KERNEL : SPACE_USER];
    if (questions->len == MAX_WAITING_QUESTIONS && visit->commons->settings.is_endless)
        g_array_remove_range(questions, 0, questions->len / 2);
    guest_questions_add(questions, question);
}

void guest_visit_set_kallsyms(GuestVisit *visit, GBytes *text)
{
    // What still waits may be of either boot.
    for (Space space = 0; space < SPACE_COUNT && visit->has_kallsyms; space++)
        g_array_unref(take_questions(visit, space));
    g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&visit->lock);
    visit->has_rebooted |= visit->has_kallsyms;
    visit->has_kallsyms = text != NULL;
    visit->is_kallsyms_new = true;
    g_bytes_unref(visit->kallsyms);
    visit->kallsyms = text ? g_bytes_ref(text) : NULL;
    start_if_of_use(visit);
}

bool guest_visit_take_reboot(GuestVisit *visit)
{
    g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&visit->lock);
    bool has_rebooted = visit->has_rebooted;
    visit->has_rebooted = false;
    return has_rebooted;
}

void guest_visit_finish(GuestVisit *visit, bool is_gone)
{
    set_finishing(visit, is_gone);
    start_if_of_use(visit);
    if (is_gone && visit->thread &&
        guest_root_needs_login(visit->commons->settings.options, &visit->identity))
        eventfd_write(visit->cancel_fd, 1);
}

bool guest_visit_is_done(GuestVisit *visit)
{
    g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&visit->lock);
    return visit->thread ? visit->is_done : visit->is_finishing;
}
