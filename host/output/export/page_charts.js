
const HEAT_COLUMNS = 12;
const BUDGET_PARTS = ["guest", "exit", "vmm", "poll", "run", "wait", "quota", "halted", "blocked"];
const CAUSE_HEADINGS = {
    neighbour: "other neighbours", host: "other host work", self: "its own threads",
    quota: "its quota", wakeup: "waking up", unattributed: "unattributed",
    "shared-quota": "a shared quota", "forced-idle": "a CPU held idle",
};

/**
 * Sums the rows' waits by a key, largest first.
 * @param {Object[]} rows @param {(row: Object) => string} keyOf
 */
function waitsBy(rows, keyOf) {
    const groups = new Map();
    for (const row of rows) {
        const key = keyOf(row);
        if (!groups.has(key))
            groups.set(key, { key, wait_ns: 0, rows: [] });
        groups.get(key).wait_ns += row.wait_ns;
        groups.get(key).rows.push(row);
    }
    return [...groups.values()].sort((a, b) => b.wait_ns - a.wait_ns);
}

/** The largest culprits get a column each, and the rest go by cause. */
function heatColumns(rows) {
    const hasCulprit = (row) => row.culprit_key !== null && row.cause !== "self";
    const largest = waitsBy(rows.filter(hasCulprit), (row) => row.culprit_key).slice(0, HEAT_COLUMNS);
    const names = new Map(largest.map((group) => [`:${group.key}`, group.rows[0].culprit]));
    const keyOf = (row) => hasCulprit(row) && names.has(`:${row.culprit_key}`) ? `:${row.culprit_key}` : row.cause;
    const columns = waitsBy(rows, keyOf).map(({ key }) => ({ key, heading: names.get(key) ?? CAUSE_HEADINGS[key] ?? key }));
    return { columns, keyOf };
}

/** @param {Object[]} steal @param {number} duration_ns */
function heatMap(steal, duration_ns) {
    return firstFew(waitsBy(steal, (row) => row.victim_key), 12, (victims) => {
        const { columns, keyOf } = heatColumns(victims.flatMap((victim) => victim.rows));
        const cells = victims.map((victim) => new Map(waitsBy(victim.rows, keyOf).map((g) => [g.key, g.wait_ns])));
        // A quiet host stays pale, and one tenant with many threads does not wash out the rest.
        const longest = Math.max(...cells.map((row) => Math.max(...row.values())));
        const hottest = Math.min(Math.max(longest, 0.25 * duration_ns), duration_ns);

        const cell = (victim, column, wait_ns) => {
            const points = 100 * wait_ns / duration_ns;
            const node = element("td.number", points < 0.05 ? "" : points.toFixed(points < 10 ? 1 : 0));
            node.style.background = `color-mix(in srgb, var(--wait) ${75 * Math.min(wait_ns / hottest, 1)}%, var(--panel))`;
            return titled(node, `${victim} waited ${spell("wait_ns", wait_ns)}: ${column.heading}`);
        };
        return element("div",
            element(columns.length > 5 ? "table.heat.crowded" : "table.heat",
                element("tr", element("td"), ...columns.map((c) => titled(element("th", c.heading), c.heading))),
                ...victims.map(({ rows: [{ victim }] }, i) => element("tr", titled(element("td", victim), victim),
                    ...columns.map((column) => cell(victim, column, cells[i].get(column.key) ?? 0))))),
            element("p.faint", "Each row is a tenant's wait, in percent of the time, summed over its threads."));
    });
}

/** Run time comes in parts only where KVM traces entries. */
function budgetParts(vcpu) {
    const quota = vcpu.quota_ns ?? 0;
    const times = { ...vcpu, run_ns: vcpu.guest_ns === null ? vcpu.run_ns : 0, wait_ns: vcpu.wait_ns - quota };
    return BUDGET_PARTS.map((name) => [name, (times[`${name}_ns`] ?? 0) / vcpu.wall_ns]).filter(([, share]) => share > 0);
}

/** @param {Object[]} vcpus */
function budgetBars(vcpus) {
    const segment = ([name, share]) => {
        const node = titled(element(`div.${name}`), `${name} ${percent(share)}`);
        node.style.width = percent(share);
        return node;
    };
    const used = new Set(vcpus.flatMap(budgetParts).map(([name]) => name));
    return element("div", legend(BUDGET_PARTS.filter((name) => used.has(name))),
        firstFew(vcpus, 12, (shown) => element("table", ...shown.map((vcpu) => element("tr",
            titled(element("td", vcpu.tenant), vcpu.tenant), element("td.faint", `vCPU ${vcpu.vcpu ?? "?"}`),
            element("td.wide", element("div.bar", ...budgetParts(vcpu).map(segment))))))));
}

/**
 * @param {{name: string, cpu: number[], wait: number[]}[]} tracks In thousandths of a CPU.
 * @param {number} start_ns @param {number} duration_ns
 */
function timeline(tracks, start_ns, duration_ns) {
    const time = (part) => `${((start_ns + part * duration_ns) / 1e9).toFixed(duration_ns < 1e10 ? 1 : 0)} s`;
    const row = ({ name, cpu, wait }) => {
        const top = Math.max(100, ...cpu.map((load, step) => load + wait[step]));
        const piece = (kind, load) => {
            const node = element(`div.${kind}`);
            node.style.height = percent(load / top);
            return node;
        };
        const steps = cpu.map((load, step) => titled(element("div", piece("run", load), piece("wait", wait[step])),
            `${time(step / cpu.length)}: ran ${percent(load / 1000)}, waited ${percent(wait[step] / 1000)}`));
        return element("tr", titled(element("td", name), name), element("td.wide", element("div.track", ...steps)),
            titled(element("td.faint.number", `${Math.round(top / 10)}%`), "The top of the scale"));
    };
    const axis = () => element("div.axis.faint", ...[0, 0.5, 1].map((part) => element("span", time(part))));
    return element("div", legend(["run", "wait"]), firstFew(tracks, 8, (shown) =>
        element("table", ...shown.map(row), element("tr", element("td"), element("td.wide", axis())))));
}
