#include "mapping/kvm_events.h"

#include "mapping/uevents.h"

struct KvmEvents {
    Uevents *uevents;
    KvmEventFunc *func;
    void *data;
};

static const char *find_value(const char *message, size_t size, const char *key)
{
    for (const char *item = message; item < message + size; item += strlen(item) + 1) {
        if (g_str_has_prefix(item, key))
            return item + strlen(key);
    }
    return "";
}

static void on_uevent(const char *message, size_t size, void *data)
{
    const KvmEvents *events = data;
    if (!message)
        events->func(KVM_EVENTS_LOST, NULL, events->data);
    if (g_strcmp0(message, "change@/devices/virtual/misc/kvm") != 0)
        return;
    KvmHandle handle = {
        .creator_tid = (pid_t)g_ascii_strtoll(find_value(message, size, "PID="), NULL, 10),
    };
    g_strlcpy(handle.folder, find_value(message, size, "STATS_PATH=/kvm/"), sizeof handle.folder);
    const char *event = find_value(message, size, "EVENT=");
    if (g_str_equal(event, "create"))
        events->func(KVM_VM_CREATED, &handle, events->data);
    else if (g_str_equal(event, "destroy"))
        events->func(KVM_VM_DESTROYED, &handle, events->data);
}

KvmEvents *kvm_events_new(KvmEventFunc *func, void *data)
{
    g_autofree KvmEvents *events = g_new(KvmEvents, 1);
    *events = (KvmEvents){ uevents_new(on_uevent, events), func, data };
    return events->uevents ? g_steal_pointer(&events) : NULL;
}

void kvm_events_free(KvmEvents *events)
{
    uevents_free(events->uevents);
    g_free(events);
}
