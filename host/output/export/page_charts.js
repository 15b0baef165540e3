
const HEAT_COLUMNS = 12;
const LEAST_HEAT = 0.0005; // of the time, for a figure in the heat map
const BUDGET_PARTS = ["guest", "exit", "vmm", "poll", "run", "wait", "quota", "halted", "blocked"];
const WAIT_HEADINGS = {
    neighbour: "other neighbours", host: "other host work", self: "its own threads",
    quota: "its quota", wakeup: "waking up", unattributed: "unattributed",
    "shared-quota": "a shared quota", "forced-idle": "a CPU held idle",
};
const BLOCKED_HEADINGS = {
    memory: "memory", disk: "a disk", "vmm-lock": "its VMM's lock", paused: "being paused",
    migration: "migration", other: "other blocking",
};

/**
 * Sums the rows' lost time by a key, largest first.
 * @param {Object[]} rows @param {(row: Object) => string} keyOf
 */
function lossesBy(rows, keyOf) {
    return [...groupBy(rows, keyOf)]
        .map(([key, own]) => ({ key, rows: own, lost_ns: own.reduce((sum, row) => sum + row.lost_ns, 0) }))
        .sort((a, b) => b.lost_ns - a.lost_ns);
}

/**
 * The largest culprits get a column each, and another for what they blocked. The rest go by cause.
 * @param {Object[]} rows @param {number} least_ns Below which a cell is blank.
 */
function heatColumns(rows, least_ns) {
    const isSeen = (group) => lossesBy(group.rows, (row) => row.tenant_key)[0].lost_ns >= least_ns;
    const hasCulprit = (row) => row.culprit_key !== null && row.cause !== "self";
    const how = (row) => Object.hasOwn(BLOCKED_HEADINGS, row.cause) ? ` (${row.cause})` : "";
    const culpritKey = (row) => `${how(row)}:${row.culprit_key}`;
    const largest = lossesBy(rows.filter(hasCulprit), culpritKey).filter(isSeen).slice(0, HEAT_COLUMNS);
    const headings = new Map([...Object.entries({ ...WAIT_HEADINGS, ...BLOCKED_HEADINGS }),
        ...largest.map(({ key, rows: [row] }) => [key, row.culprit + how(row)])]);
    const keyOf = (row) => hasCulprit(row) && headings.has(culpritKey(row)) ? culpritKey(row) : row.cause;
    const groups = lossesBy(rows, keyOf).filter((group, place) => place === 0 || isSeen(group));
    return { columns: groups.map(({ key }) => ({ key, heading: headings.get(key) ?? key })), keyOf };
}

/** @param {Object[]} lost @param {number} duration_ns */
function heatMap(lost, duration_ns) {
    return firstFew(lossesBy(lost, (row) => row.tenant_key), 12, (victims) => {
        const { columns, keyOf } = heatColumns(victims.flatMap((victim) => victim.rows), LEAST_HEAT * duration_ns);
        const cells = victims.map((victim) => new Map(lossesBy(victim.rows, keyOf).map((g) => [g.key, g.lost_ns])));
        // A quiet host stays pale, and one tenant with many threads does not wash out the rest.
        const longest = Math.max(...cells.map((row) => Math.max(...row.values())));
        const hottest = Math.min(Math.max(longest, 0.25 * duration_ns), duration_ns);

        const cell = (victim, column, lost_ns) => {
            const share = 100 * lost_ns / duration_ns;
            const node = element("td.number", share < 100 * LEAST_HEAT ? "" : share.toFixed(share < 10 ? 1 : 0));
            node.style.background = `color-mix(in srgb, var(--wait) ${75 * Math.min(lost_ns / hottest, 1)}%, var(--panel))`;
            return titled(node, `${victim} lost ${spell("lost_ns", lost_ns)}: ${column.heading}`);
        };
        return element("div",
            element(columns.length > 5 ? "table.heat.crowded" : "table.heat",
                element("tr", element("td"), ...columns.map((c) => titled(element("th", c.heading), c.heading))),
                ...victims.map(({ rows: [{ tenant }] }, i) => element("tr", titled(element("td", tenant), tenant),
                    ...columns.map((column) => cell(tenant, column, cells[i].get(column.key) ?? 0))))),
            element("p.faint", "In percent of the time, summed over each tenant's threads."));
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
 * @param {{name: string, cpu: number[], wait: number[], blocked: number[]}[]} tracks In thousandths of a CPU.
 * @param {Clock} clock @param {number} start_ns @param {number} duration_ns
 */
function timeline(tracks, clock, start_ns, duration_ns) {
    const time = (part) => `${((start_ns + part * duration_ns) / 1e9).toFixed(duration_ns < 1e10 ? 1 : 0)} s`;
    const row = ({ name, cpu, wait, blocked }) => {
        const top = Math.max(100, ...cpu.map((load, step) => load + wait[step] + blocked[step]));
        const piece = (kind, load) => {
            const node = element(`div.${kind}`);
            node.style.height = percent(load / top);
            return node;
        };
        const steps = cpu.map((load, step) => titled(
            element("div", piece("run", load), piece("wait", wait[step]), piece("blocked", blocked[step])),
            `${time(step / cpu.length)}: ran ${percent(load / 1000)}, waited ${percent(wait[step] / 1000)}`
                + (blocked[step] ? `, was blocked ${percent(blocked[step] / 1000)}` : "")));
        return element("tr", titled(element("td", name), name), element("td.wide", element("div.track", ...steps)),
            titled(element("td.faint.number", `${Math.round(top / 10)}%`), "The top of the scale"));
    };
    return element("div", legend(["run", "wait", "blocked"]), firstFew(tracks, 8, (shown) =>
        element("table", ...shown.map(row), axisRow(clock.ticks(start_ns, duration_ns, 2)))));
}
