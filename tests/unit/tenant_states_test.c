#include "base/clock.h"
#include "mapping/tenant_states.h"
#include "tests/fixtures/fake_host.h"

#define RUNNING ((TenantState){ STATE_RUNNING })

static char *describe(TenantState state)
{
    return g_strjoin(" ", state_kind_name(state.kind), state_reason_name(state.reason), NULL);
}

static void test_a_look_at_a_vm_shows_its_state(void)
{
    static const struct {
        const char *state;
        const char *command;
        const char *calls[2]; // of the vCPUs
        const char *newest_thread;
        char scheduling;
        bool has_never_run;
    } cases[] = {
        { "running", "qemu", { IN_KVM_RUN, IN_CONDITION } },
        { "running", "qemu", { IN_MUTEX, IN_MUTEX } },
        { "running", "qemu -machine q35,kernel-irqchip=off", { IN_CONDITION, IN_CONDITION } },
        { "running", "homemade", { IN_CONDITION, IN_CONDITION } },
        { "running", "qemu -incoming defer", { IN_KVM_RUN, IN_KVM_RUN } },
        { "paused unknown", "qemu -incoming defer", { IN_CONDITION, IN_CONDITION } },
        { "paused unknown", "firecracker", { IN_CONDITION, IN_CONDITION } },
        { "paused stopped", "qemu", { IN_KVM_RUN, IN_KVM_RUN }, .scheduling = 'T' },
        { "migrating in",
          "qemu -incoming defer",
          { IN_CONDITION, IN_CONDITION },
          .has_never_run = true },
        { "migrating out", "qemu", { IN_KVM_RUN, IN_KVM_RUN }, "live_migration" },
        { "migrating out", "qemu", { IN_CONDITION, IN_CONDITION }, "mig/src/main" },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(FakeHost) host = fake_host_new();
        fake_host_add_thread(
            host, (FakeThread){ 50, .command = cases[i].command, .state = cases[i].scheduling });
        for (int n = 0; n < 2; n++) {
            fake_host_add_vcpu(host, 50, n);
            fake_host_add_thread(host, (FakeThread){ 50, 51 + n, .name = n ? "vcpu1" : "vcpu0",
                                                     .system_call = cases[i].calls[n],
                                                     .state = cases[i].scheduling,
                                                     .has_run_guest = !cases[i].has_never_run });
        }
        fake_host_add_thread(host, (FakeThread){ 50, 60, .name = cases[i].newest_thread });
        const Tenant *vm = tenant_map_find_vm(fake_host_start(host), 50, 0);
        tenant_map_look_at_state(host->map, vm, &(StateClues){ 0 });
        g_autofree char *state = describe(tenant_map_state(host->map, vm));
        g_assert_cmpstr(state, ==, cases[i].state);
    }
}

static void add_spell(G_GNUC_UNUSED const Tenant *tenant, TenantState state, int64_t state_ns,
                      int64_t bytes, void *text)
{
    g_autofree char *name = describe(state);
    g_string_append_printf(text, "%s %d ms %d B; ", name, (int)(state_ns / NS_PER_MS), (int)bytes);
}

static void assert_spells(TenantStates *states, int64_t from_ns, int64_t to_ns, const char *spells)
{
    g_autoptr(GString) text = g_string_new(NULL);
    tenant_states_take(states, from_ns, to_ns, add_spell, text);
    g_assert_cmpstr(text->str, ==, spells);
}

static void test_spells_are_cut_to_each_interval(void)
{
    Registry *registry = registry_new();
    TenantStates *states = tenant_states_new(registry, &(Hierarchy){ 0 }, "/no/proc");
    Tenant *vm = registry_add(registry, &(Tenant){ .kind = TENANT_VM });
    // The balloon comes to rest by the real clock too, so all of this lies a day ahead.
    int64_t zero_ns = clock_now_ns(CLOCK_MONOTONIC) + 86400 * NS_PER_S;
#define AT(ms) (zero_ns + (ms)*NS_PER_MS)

    tenant_states_set_libvirts(states, vm, (TenantState){ STATE_PAUSED, REASON_USER }, AT(700));
    tenant_states_set_libvirts(states, vm, RUNNING, AT(1200));
    assert_spells(states, AT(0), AT(1000), "paused user 300 ms 0 B; ");
    assert_spells(states, AT(1000), AT(2000), "paused user 200 ms 0 B; ");
    g_assert_cmpint(tenant_states_during(states, vm, AT(0), AT(2000)).kind, ==, STATE_PAUSED);

    tenant_states_move_balloon(states, vm, 4096, AT(2500));
    assert_spells(states, AT(2000), AT(3000),
                  "ballooning inflating 500 ms 0 B; ballooning inflating 0 ms 4096 B; ");
    assert_spells(states, AT(3000), AT(4000), "ballooning inflating 700 ms 0 B; ");
    assert_spells(states, AT(4000), AT(5000), "");

    tenant_states_look(states, vm, &(StateClues){ .until_ns = AT(5000), .is_logging_dirty = true });
    assert_spells(states, AT(5000), AT(6000), "migrating dirty-logging 1000 ms 0 B; ");
    registry_end(registry, vm);
    assert_spells(states, AT(6000), AT(7000), "");
    tenant_states_free(states);
    registry_free(registry);
}

static void test_a_vm_that_ran_between_two_looks_was_paused_twice(void)
{
    g_autoptr(FakeHost) host = fake_host_new();
    fake_host_add_thread(host, (FakeThread){ 50, .command = "qemu", .state = 'T' });
    fake_host_add_vcpu(host, 50, 0);
    fake_host_add_thread(host, (FakeThread){ 50, 51, .name = "vcpu0", .state = 'T' });
    const Tenant *vm = tenant_map_find_vm(fake_host_start(host), 50, 0);
    tenant_map_look_at_state(host->map, vm, &(StateClues){ .since_ns = 600 * NS_PER_MS });
    tenant_map_look_at_state(
        host->map, vm, &(StateClues){ .since_ns = 1600 * NS_PER_MS, .ran_ns = 1000 * NS_PER_MS });

    g_autoptr(GString) text = g_string_new(NULL);
    tenant_map_take_states(host->map, 1000 * NS_PER_MS, 2000 * NS_PER_MS, add_spell, text);
    g_assert_cmpstr(text->str, ==, "paused stopped 400 ms 0 B; ");
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/tenant_states/a-look-at-a-vm-shows-its-state",
                    test_a_look_at_a_vm_shows_its_state);
    g_test_add_func("/tenant_states/spells-are-cut-to-each-interval",
                    test_spells_are_cut_to_each_interval);
    g_test_add_func("/tenant_states/a-vm-that-ran-between-two-looks-was-paused-twice",
                    test_a_vm_that_ran_between_two_looks_was_paused_twice);
    return g_test_run();
}
