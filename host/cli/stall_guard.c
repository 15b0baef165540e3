#include "host/cli/stall_guard.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <unistd.h>

enum {
    PATIENCE_S = 1
};

static pthread_t writing_thread;
static sighandler_t own_handlers[NSIG];

// The write that this interrupts starts again, with whatever has the descriptor's number by then.
static void on_alarm(int number)
{
    if (!pthread_equal(pthread_self(), writing_thread)) {
        pthread_kill(writing_thread, number);
        return;
    }
    int cause = errno, nowhere = open("/dev/null", O_WRONLY | O_CLOEXEC);
    for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++)
        if (poll(&(struct pollfd){ fd, POLLOUT }, 1, 0) == 0)
            dup2(nowhere, fd);
    close(nowhere);
    alarm(PATIENCE_S);
    errno = cause;
}

static void on_stop_signal(int number)
{
    static volatile sig_atomic_t is_armed;
    if (!is_armed)
        alarm(PATIENCE_S);
    is_armed = 1;
    own_handlers[number](number);
}

void stall_guard_start(void)
{
    static const int stop_signals[] = { SIGINT, SIGTERM, SIGHUP };
    writing_thread = pthread_self();
    sigaction(SIGALRM, &(struct sigaction){ .sa_handler = on_alarm, .sa_flags = SA_RESTART }, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(stop_signals); i++) {
        struct sigaction action;
        sigaction(stop_signals[i], NULL, &action);
        if (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN)
            continue;
        own_handlers[stop_signals[i]] = action.sa_handler;
        action.sa_handler = on_stop_signal;
        sigaction(stop_signals[i], &action, NULL);
    }
}
