#include "host/guests/steal/account.h"

#include "base/clock.h"
#include "guest/change.h"
#include "mapping/kernel_file.h"

// A guest's clock may run wild, and must not make its sums overflow.
#define MAX_SPAN_NS (3600 * NS_PER_S)

struct GuestAccount {
    Reading last;
    int64_t time_ns;
    Figure wait_ns;
    guint vcpu_count;
};

GuestAccount *guest_account_new(void)
{
    return g_new0(GuestAccount, 1);
}

void guest_account_free(GuestAccount *account)
{
    g_free(account);
}

// This is the very counter that KVM passes on to the guest as steal.
static Figure read_wait_ns(const Tenant *vm)
{
    Figure total_ns = vm->vcpus && vm->vcpus->len ? 0 : UNKNOWN;
    for (guint i = 0; total_ns != UNKNOWN && i < vm->vcpus->len; i++) {
        char text[128];
        pid_t tid = g_array_index(vm->vcpus, Vcpu, i).host_tid;
        bool is_read =
            kernel_file_peek(text, sizeof text, "/proc/%d/task/%d/schedstat", vm->host_pid, tid);
        const char *field = is_read ? strchr(text, ' ') : NULL;
        total_ns = field ? total_ns + g_ascii_strtoll(field, NULL, 10) : UNKNOWN;
    }
    return total_ns;
}

static Figure pressure_ns(const Change *change, Pressure which)
{
    int64_t stall_us = change->pressure_us[which];
    return stall_us < 0 ? UNKNOWN : MIN(stall_us, change->elapsed_ms * 1000) * 1000;
}

void guest_account_add(GuestAccount *account, const Tenant *vm, const Reading *reading,
                       Writer *writer)
{
    Change change;
    ChangeStatus status = change_since(&account->last, reading, &change);
    if (status == CHANGE_STALE)
        return;
    int64_t time_ns = clock_now_ns(CLOCK_MONOTONIC);
    Figure wait_ns = read_wait_ns(vm);
    guint vcpu_count = vm->vcpus ? vm->vcpus->len : 0;
    bool is_wait_known = account->wait_ns != UNKNOWN && wait_ns >= account->wait_ns &&
                         vcpu_count == account->vcpu_count;

    if (status == CHANGE_VALID && change.elapsed_ms <= MAX_SPAN_NS / NS_PER_MS)
        writer_add(
            writer,
            &(GuestRow){
                .tenant = vm->id,
                .readings = 1,
                .span_ns = time_ns - account->time_ns,
                .steal_ns = change.steal_ms * NS_PER_MS,
                .busy_ns = MIN(change.busy_ms, change.elapsed_ms * READING_MAX_CPUS) * NS_PER_MS,
                .host_wait_ns = is_wait_known ? wait_ns - account->wait_ns : UNKNOWN,
                .load1_milli = MIN(reading->load1_milli, G_MAXINT32),
                .runnable = MIN(reading->runnable, G_MAXINT32),
                .cpu_pressure_ns = pressure_ns(&change, PRESSURE_CPU),
                .memory_pressure_ns = pressure_ns(&change, PRESSURE_MEMORY),
                .io_pressure_ns = pressure_ns(&change, PRESSURE_IO),
            });
    else if (account->time_ns)
        writer_count(writer,
                     status == CHANGE_RESET ? "guest_counter_resets" : "guest_readings_invalid", 1);
    account->time_ns = time_ns;
    account->wait_ns = wait_ns;
    account->vcpu_count = vcpu_count;
}
