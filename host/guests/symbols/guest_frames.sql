-- Each VM with each of its guest frames, if it has any. A file that was inferred is inferred afresh.
-- Then each of its processes whose container has no name yet.
SELECT frame.id, module.id, tenant.id, tenant.name, tenant.host_pid,
       frame.space = 'guest-kernel', frame.address,
       iif(frame.inferred, NULL, module.path), frame.file_offset,
       module.file_size, module.file_mtime_s, module.boot_id, frame.function IS NOT NULL,
       module.pid, module.container_id, NULL
FROM tenant
LEFT JOIN (frame JOIN module ON module.id = frame.module AND frame.space LIKE 'guest-%')
    ON module.tenant = tenant.id
WHERE tenant.kind = 'vm'
UNION ALL
SELECT NULL, NULL, tenant.id, tenant.name, tenant.host_pid, 0, NULL, NULL, NULL, NULL, NULL, NULL, 0,
       NULL, container_id, process.id
FROM process JOIN tenant ON tenant.id = process.tenant
WHERE length(container_id) = 64 AND container = substr(container_id, 1, 12)
ORDER BY 3
