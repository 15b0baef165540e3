#include "mapping/libvirt_query.h"

static void test_xml_gives_names_cid_and_channels(void)
{
    g_autofree char *xml = NULL;
    g_assert_true(g_file_get_contents(TEST_DATA "/domain.xml", &xml, NULL, NULL));
    g_autoptr(Domain) domain = domain_parse(xml, NULL);
    g_assert_cmpstr(domain->name, ==, "instance-00004c7e");
    g_assert_cmpstr(domain->display_name, ==, "shop & till");
    g_assert_cmpuint(domain->vsock_cid, ==, 101);
    g_assert_cmpuint(g_hash_table_size(domain->channels), ==, 1);
    g_assert_cmpstr(g_hash_table_lookup(domain->channels, "org.virtprof.0"), ==,
                    "/run/channel/org.virtprof.0");
}

static void keep_answer(GPtrArray *domains, const GError *error, void *data)
{
    char **answer = data;
    *answer = g_strdup(error ? error->message : ((const Domain *)domains->pdata[0])->name);
}

static char *ask(const char *uri)
{
    char *answer = NULL;
    LibvirtQuery *query = libvirt_query_new(uri, keep_answer, &answer, NULL);
    g_assert_true(libvirt_query_wait(query, 120000));
    libvirt_query_free(query);
    return answer;
}

// libvirt's own test driver has one running domain, and needs no daemon.
static void test_libvirt_answers_or_says_why_not(void)
{
    g_autofree char *name = ask("test:///default");
    g_assert_cmpstr(name, ==, "test");
    g_autofree char *message = ask("test:///no/such/file");
    g_assert_true(g_str_has_prefix(message, "libvirt: "));
    g_assert_nonnull(strstr(message, "/no/such/file"));
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/domain/xml-gives-names-cid-and-channels",
                    test_xml_gives_names_cid_and_channels);
    g_test_add_func("/domain/libvirt-answers-or-says-why-not",
                    test_libvirt_answers_or_says_why_not);
    return g_test_run();
}
