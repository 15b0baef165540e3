#include "host/cli/error_stream.h"

#include "base/byte_stream.h"

#include <glib.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    MAX_PENDING_BYTES = 256 << 10,
    DRAIN_US = 3 * G_USEC_PER_SEC,
};

static GMutex lock;
static GCond change;
static GString *pending; // NULL until the stream is detached
static bool is_writing;
static unsigned left_out; // messages, since the pending ones

static GString *await_text(void)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);
    is_writing = false;
    g_cond_broadcast(&change);
    while (!pending->len)
        g_cond_wait(&change, &lock);
    GString *text = pending;
    if (left_out)
        g_string_append_printf(
            text, "warning: %u messages were left out, since standard error was not read\n",
            left_out);
    pending = g_string_new(NULL);
    left_out = 0;
    is_writing = true;
    return text;
}

// SIGPIPE goes to the thread that wrote, so blocking it here changes nothing for standard output or
// for children.
static void *write_for_ever(G_GNUC_UNUSED void *data)
{
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    for (;;) {
        g_autoptr(GString) text = await_text();
        write_all(STDERR_FILENO, text->str, text->len);
    }
    return NULL;
}

static void drain(void)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);
    int64_t until_us = g_get_monotonic_time() + DRAIN_US;
    while (pending && (pending->len || is_writing) && g_cond_wait_until(&change, &lock, until_us))
        continue;
}

void error_stream_detach(void)
{
    pending = g_string_new(NULL);
    g_thread_unref(g_thread_new("stderr", write_for_ever, NULL));
    atexit(drain);
}

void error_stream_write(const char *text)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);
    if (!pending)
        fputs(text, stderr);
    else if (pending->len < MAX_PENDING_BYTES)
        g_string_append(pending, text);
    else
        left_out++;
    g_cond_broadcast(&change);
}

bool error_stream_is_behind(void)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);
    return pending && pending->len;
}
