#include "symbols/jit_map.h"

#include <sys/mman.h>
#include <unistd.h>

static void append(JitMap *map, int fd, const char *lines)
{
    g_assert_cmpint(write(fd, lines, strlen(lines)), ==, (ssize_t)strlen(lines));
    g_assert_true(jit_map_update(map, fd, "map", NULL));
}

static void expect(const JitMap *map, int fd, uint64_t address, const char *name)
{
    g_autofree char *found = jit_map_find(map, fd, address);
    g_assert_cmpstr(found, ==, name);
}

static void test_code_that_was_replaced_since_the_last_reading_has_no_name(void)
{
    g_autoptr(JitMap) map = jit_map_new();
    int fd = memfd_create("map", 0);
    append(map, fd, "1000 100 ancient\n1000 100 old\n2000 10 lasting\n");
    expect(map, fd, 0x1000, "old");

    append(map, fd, "1010 10 left\n1080 10 right\n3000 10 fresh\n");
    expect(map, fd, 0x1010, NULL);
    expect(map, fd, 0x1080, NULL);
    expect(map, fd, 0x2000, "lasting");
    expect(map, fd, 0x3000, "fresh");

    append(map, fd, "");
    expect(map, fd, 0x1000, NULL);
    expect(map, fd, 0x1010, "left");
    expect(map, fd, 0x1080, "right");
    close(fd);
}

// As jcmd does for Java.
static void test_a_map_that_is_written_anew_is_read_anew(void)
{
    g_autoptr(JitMap) map = jit_map_new();
    int fd = memfd_create("map", 0);
    append(map, fd, "1000 10 one\n2000 10 two\n");
    lseek(fd, 0, SEEK_SET);
    append(map, fd, "500 10 a_long_name_comes_first\n1000 10 one\n2000 10 two\n");
    expect(map, fd, 0x1000, "one");
    expect(map, fd, 0x500, "a_long_name_comes_first");
    close(fd);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/jit_map/replaced",
                    test_code_that_was_replaced_since_the_last_reading_has_no_name);
    g_test_add_func("/jit_map/rewritten", test_a_map_that_is_written_anew_is_read_anew);
    return g_test_run();
}
