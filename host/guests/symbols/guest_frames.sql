-- Each VM with each of its guest frames, if it has any. A file that was inferred is inferred afresh.
SELECT frame.id, module.id, tenant.id, tenant.name, tenant.host_pid,
       frame.space = 'guest-kernel', frame.address,
       iif(frame.inferred, NULL, module.path), frame.file_offset,
       module.file_size, module.file_mtime_s, module.boot_id, frame.function IS NOT NULL
FROM tenant
LEFT JOIN (frame JOIN module ON module.id = frame.module AND frame.space LIKE 'guest-%')
    ON module.tenant = tenant.id
WHERE tenant.kind = 'vm'
ORDER BY tenant.id
