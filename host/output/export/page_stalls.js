
// A stall is coloured by the family of its cause. Any other cause is a wait for a CPU.
const STALL_CLASSES = {
    quota: "quota", "shared-quota": "quota", memory: "memory", disk: "disk", "vmm-lock": "blocked",
    other: "blocked", paused: "paused", migration: "paused",
};

/** @param {Object} stall */
function stallClass(stall) {
    return Object.hasOwn(STALL_CLASSES, stall.cause) ? STALL_CLASSES[stall.cause] : "wait";
}

/** @param {Object} stall */
function stallLength(stall) {
    return `${spell("duration_ns", stall.duration_ns)}${stall.is_open ? " or more" : ""}`;
}

/**
 * A lane for each tenant, with its incidents as bands and its stalls as marks below them.
 * @param {Object[]} rows Findings, and then stalls. @param {Clock} clock
 * @param {number} start_ns @param {number} duration_ns
 */
function stallLanes(rows, clock, start_ns, duration_ns) {
    const place = (node, from_ns, to_ns) => {
        const left = Math.max(from_ns - start_ns, 0) / duration_ns;
        node.style.left = `${100 * left}%`;
        node.style.width = `${100 * (Math.min((to_ns - start_ns) / duration_ns, 1) - left)}%`;
        return node;
    };
    const band = (row) => {
        const node = titled(element("div.band", row.code), row.finding);
        node.classList.add(row.severity);
        return place(node, row.start_ns, row.end_ns);
    };
    const mark = (row) => {
        const blame = [row.cause, row.culprit, row.process].filter(Boolean).join(", ");
        const title = `${clock.spell(row.start_ns, true)}: stalled for ${stallLength(row)} (${blame})`;
        return place(titled(element(`div.mark.${stallClass(row)}`), title), row.start_ns, row.start_ns + row.duration_ns);
    };
    // Findings may overlap, so each code has a line. The longest stalls are drawn last, on top.
    const lane = (own) => {
        const name = own[0].tenant ?? "the whole host";
        const stalls = own.filter((row) => !row.code).reverse();
        const codes = [...groupBy(own.filter((row) => row.code), (row) => row.code).values()];
        return element("tr.lane", titled(element("td", name), name), element("td.wide",
            ...codes.map((findings) => element("div.line", ...findings.map(band))),
            stalls.length ? element("div.line", ...stalls.map(mark)) : null));
    };
    return element("div", legend([...new Set(rows.filter((row) => !row.code).map(stallClass))]),
        firstFew([...groupBy(rows, (row) => row.tenant_key).values()], 8, (shown) =>
            element("table", ...shown.map(lane), axisRow(clock.ticks(start_ns, duration_ns, 4)))));
}

/** @param {Object[]} stalls @param {Clock} clock */
function stallTable(stalls, clock) {
    const thread = (row) => row.vcpu === null ? `${row.role} ${row.host_tid}` : `vCPU ${row.vcpu}`;
    return table(stalls, [
        { heading: "began", text: (row) => clock.spell(row.start_ns, true) },
        { heading: "lasted", text: stallLength, isNumber: true }, textColumn("tenant", "tenant"),
        { heading: "thread", text: thread }, textColumn("cause", "cause"), textColumn("culprit", "culprit"),
        textColumn("process", "process"), textColumn("function", "function"),
    ], 6);
}
