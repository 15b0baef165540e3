#include "host/collect/guests/mail.h"

#include <glib-unix.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum {
    MAX_FILE_BYTES = 1 << 20
};

struct GuestMail {
    GuestMailFunc *deliver;
    void *data;
    GAsyncQueue *letters;
    int bell_fd;
    guint watch;
    GMutex lock;
    GHashTable *heard; // of tenants, under the lock
};

typedef struct {
    RowId tenant;
    int helper_fd; // -1 if this is a reading
    Reading reading;
} Letter;

typedef struct {
    GuestFiles *files;
    char *text;
} Reader;

static void letter_free(void *data)
{
    Letter *letter = data;
    if (letter->helper_fd >= 0)
        close(letter->helper_fd);
    g_free(letter);
}

static gboolean on_bell(int fd, GIOCondition condition G_GNUC_UNUSED, void *data)
{
    GuestMail *mail = data;
    eventfd_read(fd, &(eventfd_t){ 0 });
    for (Letter *letter; (letter = g_async_queue_try_pop(mail->letters)); g_free(letter))
        mail->deliver(letter->tenant, letter->helper_fd < 0 ? &letter->reading : NULL,
                      letter->helper_fd, mail->data);
    return G_SOURCE_CONTINUE;
}

GuestMail *guest_mail_new(GuestMailFunc *deliver, void *data)
{
    GuestMail *mail = g_new0(GuestMail, 1);
    mail->deliver = deliver;
    mail->data = data;
    mail->letters = g_async_queue_new_full(letter_free);
    mail->bell_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    mail->watch = g_unix_fd_add(mail->bell_fd, G_IO_IN, on_bell, mail);
    g_mutex_init(&mail->lock);
    mail->heard = g_hash_table_new(NULL, NULL);
    return mail;
}

void guest_mail_free(GuestMail *mail)
{
    g_source_remove(mail->watch);
    close(mail->bell_fd);
    g_async_queue_unref(mail->letters);
    g_hash_table_unref(mail->heard);
    g_mutex_clear(&mail->lock);
    g_free(mail);
}

void guest_mail_set_heard(GuestMail *mail, RowId tenant, bool is_heard)
{
    g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&mail->lock);
    if (is_heard)
        g_hash_table_add(mail->heard, GSIZE_TO_POINTER(tenant));
    else
        g_hash_table_remove(mail->heard, GSIZE_TO_POINTER(tenant));
}

static bool is_heard(GuestMail *mail, RowId tenant)
{
    g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&mail->lock);
    return g_hash_table_contains(mail->heard, GSIZE_TO_POINTER(tenant));
}

static const char *read_file(const char *path, void *data)
{
    Reader *reader = data;
    g_free(reader->text);
    return reader->text = guest_files_read(reader->files, path, MAX_FILE_BYTES, NULL);
}

static bool take_reading(GuestRoot *root, Reading *reading)
{
    Reader reader = { guest_root_files(root) };
    bool is_taken = reading_take(reading, read_file, &reader) == NULL;
    g_free(reader.text);
    return is_taken;
}

void guest_mail_watch(RowId tenant, GuestRoot *root, void *data)
{
    GuestMail *mail = data;
    if (is_heard(mail, tenant))
        return;
    g_autofree Letter *letter = g_new0(Letter, 1);
    letter->tenant = tenant;
    letter->helper_fd = guest_root_start_helper(root);
    if (letter->helper_fd >= 0 || take_reading(root, &letter->reading)) {
        g_async_queue_push(mail->letters, g_steal_pointer(&letter));
        eventfd_write(mail->bell_fd, 1);
    }
}
