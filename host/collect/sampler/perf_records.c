#include "host/collect/sampler/perf_records.h"

#include <sys/sysmacros.h>

static void apply_mapping(Resolver *resolver, const struct perf_record_mmap2 *map, int64_t time_ns)
{
    resolver_map(resolver, &(MapRecord){ .pid = (pid_t)map->pid,
                                         .time_ns = time_ns,
                                         .start = map->start,
                                         .size = map->len,
                                         .file_offset = map->pgoff,
                                         .path = map->filename,
                                         .device = makedev(map->maj, map->min),
                                         .inode = map->ino });
}

void perf_record_apply(Resolver *resolver, const union perf_event *record, int64_t time_ns)
{
    switch (record->header.type) {
    case PERF_RECORD_MMAP2:
        apply_mapping(resolver, &record->mmap2, time_ns);
        break;
    case PERF_RECORD_FORK:
        if (record->fork.pid == record->fork.tid)
            resolver_fork(resolver, (pid_t)record->fork.ppid, (pid_t)record->fork.pid, time_ns);
        break;
    case PERF_RECORD_COMM:
        if (record->header.misc & PERF_RECORD_MISC_COMM_EXEC)
            resolver_exec(resolver, (pid_t)record->comm.pid, time_ns);
        break;
    case PERF_RECORD_EXIT:
        if (record->fork.pid == record->fork.tid)
            resolver_exit(resolver, (pid_t)record->fork.pid);
        break;
    case PERF_RECORD_KSYMBOL: {
        const struct perf_record_ksymbol *symbol = &record->ksymbol;
        bool is_gone = symbol->flags & PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER;
        resolver_kernel_symbol(resolver, symbol->addr, symbol->len, is_gone ? NULL : symbol->name);
        break;
    }
    case PERF_RECORD_LOST:
        resolver_lose_records(resolver);
        break;
    }
}
