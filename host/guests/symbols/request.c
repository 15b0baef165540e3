#include "host/guests/symbols/request.h"

static void question_clear(void *data)
{
    GuestQuestion *question = data;
    g_free(question->path);
    g_free(question->boot_id);
}

GArray *guest_questions_new(void)
{
    GArray *questions = g_array_new(false, false, sizeof(GuestQuestion));
    g_array_set_clear_func(questions, question_clear);
    return questions;
}

void guest_questions_add(GArray *questions, const GuestQuestion *question)
{
    GuestQuestion copy = *question;
    copy.path = g_strdup(question->path);
    copy.boot_id = g_strdup(question->boot_id);
    g_array_append_val(questions, copy);
}

char *guest_answer_module_key(const GuestQuestion *question, const GuestAnswer *answer)
{
    return g_strdup_printf("%" G_GINT64_FORMAT " %s %s", question->module, answer->build_id ?: "",
                           answer->path ?: answer->module);
}

char *guest_stamp_key(const char *name, GuestStamp stamp)
{
    return g_strdup_printf("%" G_GINT64_FORMAT " %" G_GINT64_FORMAT " %s", stamp.size,
                           stamp.mtime_s, name);
}
