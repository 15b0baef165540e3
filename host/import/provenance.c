#include "host/import/provenance.h"

#include "host/recording/rows.h"
#include "symbols/kallsyms.h"

#include "base/clock.h"
#include <sys/stat.h>
#include <sys/utsname.h>

Provenance provenance_of(int fd)
{
    struct stat status;
    if (fstat(fd, &status) != 0 || !(S_ISREG(status.st_mode) || S_ISDIR(status.st_mode)))
        return (Provenance){ .written_ns = INT64_MAX };
    int64_t real_ns =
        CLAMP(status.st_mtim.tv_sec, 0, UINT32_MAX) * NS_PER_S + status.st_mtim.tv_nsec;
    return (Provenance){ .written_ns = clock_now_ns(CLOCK_MONOTONIC) -
                                       (clock_now_ns(CLOCK_REALTIME) - real_ns) };
}

void provenance_describe(Provenance *provenance, const char *key, const char *text)
{
    struct utsname host;
    if (uname(&host) != 0)
        return;
    if (g_str_equal(key, "hostname"))
        provenance->has_our_hostname = g_str_equal(text, host.nodename);
    else if (g_str_equal(key, "kernel"))
        provenance->has_our_release = g_str_equal(text, host.release);
}

// perf's clock counts from the boot, like CLOCK_MONOTONIC, but is not corrected for drift.
static bool could_be_of_this_boot(const Provenance *provenance, int64_t time_ns)
{
    int64_t now_ns = clock_now_ns(CLOCK_MONOTONIC);
    return provenance->written_ns > 0 && time_ns < now_ns + now_ns / 1000 + NS_PER_S;
}

int64_t provenance_local_time(const Provenance *provenance, int64_t time_ns)
{
    time_ns = time_ns ?: provenance->origin_ns;
    return MIN(could_be_of_this_boot(provenance, time_ns) ? time_ns : 0, provenance->written_ns);
}

static bool running_kernel_has(const char *symbol, uint64_t address)
{
    g_autoptr(Kallsyms) table = kallsyms_read_running(NULL);
    return table && kallsyms_address_of(table, symbol) == address;
}

bool provenance_is_this_boot(const Provenance *provenance, const char *symbol, uint64_t address)
{
    return provenance->has_our_hostname && provenance->has_our_release && address &&
           could_be_of_this_boot(provenance, provenance->origin_ns) &&
           running_kernel_has(symbol, address);
}
