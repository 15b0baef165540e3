#include "host/guests/access/access_options.h"

static void test_a_login_is_split(void)
{
    g_auto(GuestOptions) options = { 0 };
    g_assert_true(guest_options_add_login(&options, "*=root", NULL));
    g_assert_true(guest_options_add_login(&options, "a=1=admin@db.example:2222", NULL));
    g_assert_true(guest_options_add_login(&options, "v6=root@[fd00::7]", NULL));

    const GuestLogin *login = guest_options_find_login(&options, "a=1");
    g_assert_cmpstr(login->user, ==, "admin");
    g_assert_cmpstr(login->host, ==, "db.example");
    g_assert_cmpuint(login->port, ==, 2222);
    g_assert_cmpstr(guest_options_find_login(&options, "v6")->host, ==, "fd00::7");
    g_assert_null(guest_options_find_login(&options, "other")->host);
}

static void test_a_bad_login_is_refused(void)
{
    static const char *const texts[] = { "root",           "=root",      "a=",
                                         "a=-oX",          "a=root@-oX", "a=root@h:0",
                                         "a=root@h:65536", "a=root@",    "a=root\n" };
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++) {
        g_auto(GuestOptions) options = { 0 };
        g_assert_false(guest_options_add_login(&options, texts[i], NULL));
    }
}

static void test_names_and_paths_may_hold_equals_signs(void)
{
    g_auto(GuestOptions) options = { 0 };
    g_assert_true(guest_paths_add(&options.roots, "a=1=/mnt/b=2", NULL));
    g_assert_cmpstr(guest_paths_find(options.roots, "a=1"), ==, "/mnt/b=2");
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/guest_options/a_login_is_split", test_a_login_is_split);
    g_test_add_func("/guest_options/a_bad_login_is_refused", test_a_bad_login_is_refused);
    g_test_add_func("/guest_options/names_and_paths_may_hold_equals_signs",
                    test_names_and_paths_may_hold_equals_signs);
    return g_test_run();
}
