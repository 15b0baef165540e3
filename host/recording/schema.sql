-- Times are nanoseconds since the recording began. What is unknown is null.

-- Facts about the host, and the settings; docs/format.md lists the keys.
CREATE TABLE meta (key TEXT PRIMARY KEY, value) WITHOUT ROWID;

CREATE TABLE interval (start_ns INTEGER PRIMARY KEY, end_ns INTEGER NOT NULL);

-- The rows of one series over one span, packed. A roll-up sums the blocks within its span.
CREATE TABLE block (
    series INTEGER NOT NULL,
    is_rollup INTEGER NOT NULL,
    start_ns INTEGER NOT NULL,
    end_ns INTEGER NOT NULL,
    rows BLOB NOT NULL
);
CREATE INDEX block_by_time ON block (series, is_rollup, start_ns, end_ns);

CREATE TABLE name (id INTEGER PRIMARY KEY, text TEXT NOT NULL);

-- A warning holds from the interval that begins at time_ns through the one that begins at last_ns.
CREATE TABLE warning (
    id INTEGER PRIMARY KEY,
    text TEXT NOT NULL,
    time_ns INTEGER NOT NULL,
    last_ns INTEGER,    -- null if it holds on: until its tenant is gone, or else for ever
    tenant INTEGER
);

-- What `serve` found as it went, joined over its looks. It outlasts the detail that showed it.
CREATE TABLE incident (
    id INTEGER PRIMARY KEY,
    start_ns INTEGER NOT NULL,
    end_ns INTEGER NOT NULL,
    severity TEXT,
    code TEXT,
    tenant INTEGER,
    culprit INTEGER,
    impact_ppm INTEGER,
    finding TEXT
);

CREATE TABLE cpu (cpu INTEGER PRIMARY KEY, core INTEGER, package INTEGER, node INTEGER);

CREATE TABLE tenant (
    id INTEGER PRIMARY KEY,
    key TEXT,           -- unique, where names may collide
    name TEXT,
    kind TEXT,          -- vm, container, service or host
    runtime TEXT,
    runtime_id TEXT,    -- the UUID, container id or unit by which its runtime knows it
    parent INTEGER,
    host_pid INTEGER,   -- of a VM's process
    cgroup TEXT,
    cpus TEXT,          -- where it may run, as in "0-3,8"; in a VM, for threads other than vCPUs
    quota_us INTEGER,   -- its tightest CPU limit
    period_us INTEGER,
    weight INTEGER,     -- on cgroup v2's scale
    policy TEXT,        -- realtime or deadline, where a thread has such a scheduling policy
    cpuset TEXT,        -- the CPUs that its cgroup allows, which its threads may narrow
    accelerator TEXT,   -- of a VM: kvm, or tcg where QEMU emulates its CPUs
    memory_bytes INTEGER, -- of a VM, with its balloon empty
    emulated_disk TEXT, -- the model of a disk of a VM that is not virtio, as in "ide"
    emulated_nic TEXT,  -- the same for a network card, as in "e1000"
    io_threads INTEGER, -- how many its QEMU has
    balloon TEXT,       -- plain, or reporting where the guest also gives back free pages unasked
    born_ns INTEGER,    -- the start of the interval in which it was found; writing.sql sets it
    gone_ns INTEGER
);

CREATE TABLE vcpu (
    id INTEGER PRIMARY KEY,
    tenant INTEGER,
    vcpu INTEGER,       -- counts from 0
    vcpu_id INTEGER,    -- KVM's
    host_tid INTEGER,
    cpus TEXT,
    quota_us INTEGER,
    period_us INTEGER,
    born_ns INTEGER,
    gone_ns INTEGER
);

-- Where a tenant, or one of its vCPUs, could run before that was changed.
CREATE TABLE former_pinning (
    id INTEGER PRIMARY KEY,
    tenant INTEGER,
    vcpu INTEGER,       -- a row of `vcpu`, or null for the tenant's own `cpus`
    cpus TEXT,
    until_ns INTEGER
);

-- The ranges of ports and of MMIO addresses that a guest's drivers have claimed.
CREATE TABLE guest_resource (
    id INTEGER PRIMARY KEY,
    tenant INTEGER,
    access TEXT,        -- port or mmio
    first INTEGER,
    last INTEGER,
    name TEXT           -- as in its /proc/ioports or /proc/iomem
);
CREATE INDEX guest_resource_by_tenant ON guest_resource (tenant);

-- From here on a row belongs to the epoch in which its id was made (see writer_epoch).

CREATE TABLE process (
    id INTEGER PRIMARY KEY,
    tenant INTEGER,
    name TEXT,
    host_pid INTEGER,   -- null for a process inside a guest
    pid INTEGER,        -- as the tenant sees it
    user TEXT,          -- the tenant's own name for it
    container TEXT,     -- inside a guest, the one that it runs in: its name, else 12 digits of its id
    container_id TEXT   -- by which the guest's runtime knows that container, or a pod's UID
);

CREATE TABLE module (
    id INTEGER PRIMARY KEY,
    tenant INTEGER,
    name TEXT,          -- as views show it: "libc.so.6", "[kernel]"
    path TEXT,
    build_id TEXT,
    boot_id TEXT,       -- of the guest that it ran in
    file_size INTEGER,  -- these two from the guest's inode, when the file was sampled
    file_mtime_s INTEGER,
    pid INTEGER,        -- of a process of the guest's that had it mapped
    container_id TEXT   -- of the guest's container in whose root the path starts
);

CREATE TABLE frame (
    id INTEGER PRIMARY KEY,
    space TEXT,
    module INTEGER,
    address INTEGER,    -- the raw bits, so a kernel address is negative
    file_offset INTEGER,
    function TEXT,
    inferred INTEGER,
    function_offset INTEGER -- where the function begins in the file, if it has bounds but no name
);

-- The functions inlined at a frame. Depth 1 is inlined into the frame's own function.
CREATE TABLE inlined (
    frame INTEGER,
    depth INTEGER,
    function TEXT,
    PRIMARY KEY (frame, depth)
) WITHOUT ROWID;

-- A stack is its innermost frame and the stack of its caller, whose id is always lower.
CREATE TABLE stack (id INTEGER PRIMARY KEY, caller INTEGER, frame INTEGER);
