
const TRACK_PARTS = ["run", "wait", "blocked"];
const LEAST_TRACK_TOP = 0.1; // CPUs

// A stall is coloured by the family of its cause. Any other cause is a wait for a CPU.
const STALL_CLASSES = new Map(Object.entries({
    quota: "quota", "shared-quota": "quota", memory: "memory", disk: "disk", "vmm-lock": "blocked",
    other: "blocked", paused: "paused", migration: "paused",
}));

/** @param {Object} stall */
function stallClass(stall) {
    return STALL_CLASSES.get(stall.cause) ?? "wait";
}

/** @param {Object} stall */
function stallLength(stall) {
    return `${spell("duration_ns", stall.duration_ns)}${stall.is_open ? " or more" : ""}`;
}

/** From 0 at the timeline's left edge to 1 at its right. @param {number} time_ns */
function placeOf(time_ns) {
    return Math.min(Math.max((time_ns - whole.start_ns) / (whole.end_ns - whole.start_ns), 0), 1);
}

/** @param {HTMLElement} node @param {number} start_ns @param {number} end_ns */
function placed(node, start_ns, end_ns) {
    node.style.setProperty("--left", `${100 * placeOf(start_ns)}%`);
    node.style.setProperty("--width", `${100 * (placeOf(end_ns) - placeOf(start_ns))}%`);
    return node;
}

/** @param {HTMLElement} lane @param {number} x In the browser's window. */
function stepAt(lane, x) {
    const { left, width } = lane.getBoundingClientRect();
    const index = steps.findIndex((step) => placeOf(step.end_ns) > (x - left) / width);
    return index < 0 ? steps.length - 1 : index;
}

/** @param {string} name @param {Object<string, string>} attributes */
function svgElement(name, attributes) {
    const node = document.createElementNS("http://www.w3.org/2000/svg", name);
    for (const pair of Object.entries(attributes))
        node.setAttribute(...pair);
    return node;
}

/**
 * For each of KEYS, and under null for all subjects together: the parts of each step, in CPUs.
 * @param {Choice} choice @param {?string[]} keys @returns {Map<?string, number[][]>}
 */
function sumTracks(choice, keys) {
    const tracks = new Map([null, ...keys].map((key) => [key, steps.map(() => [0, 0, 0])]));
    steps.forEach((step, index) => {
        const add = (key, cpu_ns, wait_ns, blocked_ns) => {
            const parts = tracks.get(key)?.[index];
            if (!parts)
                return;
            parts[0] += cpu_ns / step.duration_ns;
            parts[1] += wait_ns / step.duration_ns;
            parts[2] += blocked_ns / step.duration_ns;
        };
        forEachUsage(step, (key, ...times) => {
            add(key, ...times);
            if (choice.isSubject(key))
                add(null, ...times);
        });
    });
    return tracks;
}

/** @param {string} name @param {number[][]} track @param {number} top */
function trackChart(name, track, top) {
    const chart = svgElement("svg", { class: "track", viewBox: "0 0 1000 100", preserveAspectRatio: "none" });
    for (let count = TRACK_PARTS.length; count > 0; count--) {
        const bars = steps.map((step, index) => {
            const load = track[index].slice(0, count).reduce((sum, part) => sum + part);
            return `M${1000 * placeOf(step.start_ns)} 100v${-100 * load / top}H${1000 * placeOf(step.end_ns)}V100z`;
        });
        chart.append(svgElement("path", { class: TRACK_PARTS[count - 1], d: bars.join("") }));
    }
    return tipped(chart, (x) => {
        const index = stepAt(chart, x), [run, wait, blocked] = track[index];
        const parts = [measuresCpu && `ran ${percent(run)}`, measuresWaits && `waited ${percent(wait)}`,
            blocked && `was blocked ${percent(blocked)}`];
        return [`${name}, ${clock.spellSpan(steps[index])}`, parts.filter(Boolean).join(", ")];
    });
}

/** @param {Object} finding @param {HTMLElement} node */
function withSeverity({ severity }, node) {
    node.dataset.severity = severity;
    return node;
}

/** Findings of one code share a line, and the worst of them is labelled. @param {Object[]} findings */
function bandLine(findings) {
    const band = (row, place) => {
        const [left, right] = [row.start_ns, row.end_ns].map(placeOf);
        const label = element(left > 0.5 && (right - left) * innerWidth < 220 ? "span.leftward" : "span", `${row.severity}: ${row.code}`);
        const node = withSeverity(row, element("button.band", place ? null : label));
        node.setAttribute("aria-label", plain(row.finding));
        control(`band ${row.finding}`, node, () => investigate(row));
        return tipped(placed(node, row.start_ns, row.end_ns), () => [`${row.severity}: ${row.code}`, row.finding]);
    };
    return element("div.line", ...findings.map(band));
}

/** The longest are drawn last, on top. @param {Object[]} stalls */
function stallLine(stalls) {
    return element("div.line.marks", ...stalls.map((row) =>
        tipped(placed(element(`div.mark.${stallClass(row)}`), row.start_ns, row.start_ns + row.duration_ns), () => [
            `${clock.spell(row.start_ns, true)}: stalled for ${stallLength(row)}`,
            [row.cause, row.culprit, row.process, row.function].filter(Boolean).join(", ")])).reverse());
}

/** A drag over any lane chooses the steps that it touches, and a click chooses one. @param {HTMLElement} chart @param {Choice} choice */
function followDrags(chart, choice) {
    const shade = (stretch) => placed(chart, stretch.start_ns, stretch.end_ns).classList.toggle("chosen", !stretch.isWhole);
    shade(choice.stretch);
    chart.onpointerdown = (down) => {
        const lane = down.target.closest(".lane");
        if (!lane || down.button !== 0 || down.target.closest("button"))
            return;
        const dragged = (event) => {
            const ends = [stepAt(lane, down.clientX), stepAt(lane, event.clientX)];
            return stretchOf(Math.min(...ends), Math.max(...ends) + 1);
        };
        chart.setPointerCapture(down.pointerId);
        chart.onpointermove = (event) => {
            shade(dragged(event));
            tipped(chart, () => [clock.spellSpan(dragged(event))]);
        };
        chart.onpointerup = (event) => address.go(stretchAddress(dragged(event)));
        chart.onpointercancel = () => {
            chart.onpointermove = chart.onpointerup = null;
            tips.delete(chart);
            shade(choice.stretch);
        };
    };
    return chart;
}

/**
 * A lane for each tenant: its load, with its incidents as bands above and its stalls as marks below.
 * @param {Choice} choice @param {string[]} keys
 */
function timeline(choice, keys) {
    const incidents = groupBy(data.findings.rows.filter((row) => row.severity !== "note"), (row) => row.tenant_key);
    const stalls = groupBy(data.stalls.rows, (row) => row.tenant_key);
    const row = (key, track) => {
        const name = key !== null ? nameOf(key) : choice.typed ? "all of these" : "all";
        const top = Math.max(LEAST_TRACK_TOP, ...track.map(([run, wait, blocked]) => run + wait + blocked));
        const codes = groupBy(incidents.get(key) ?? [], (finding) => finding.code);
        const label = key === null || key === choice.victim ? element("span", name)
            : control(`lane ${key}`, element("button.link", name), () => chooseTenant(key));
        return [tipped(element("div.name", label), () => [name]),
            element("div.lane", ...[...codes.values()].map(bandLine), trackChart(name, track, top),
                stalls.has(key) ? stallLine(stalls.get(key)) : null),
            tipped(element("div.scale.faint", measuresCpu ? `${Math.round(100 * top)}%` : null), () => ["The top of the scale; 100% is one CPU"])];
    };
    const ticks = [0, 1, 2, 3, 4].map((quarter) => element("span",
        clock.spell(whole.start_ns + (whole.end_ns - whole.start_ns) * quarter / 4, whole.duration_ns < 4e9)));
    const hasTotal = !choice.victim && (keys.length > 1 || incidents.has(null));
    return firstFew("timeline", keys, 6, (shown) => {
        const tracks = sumTracks(choice, shown);
        const marks = shown.flatMap((key) => stalls.get(key) ?? []).map(stallClass);
        return element("div", followDrags(element("div.lanes",
            ...[...hasTotal ? [null] : [], ...shown].flatMap((key) => row(key, tracks.get(key))),
            element("div.axis.faint", ...ticks)), choice),
        measuresCpu ? legend([...new Set([...TRACK_PARTS, ...marks])])
            : element("p.faint", "CPU time was not measured, so the lanes are empty. A drag still chooses the samples."));
    });
}

/** The two lists choose the same as a drag does, from the keyboard. */
function prepareStretchLists() {
    const from = byId("from"), to = byId("to");
    const isExact = steps.slice(0, -1).some((step) => step.duration_ns < 0.9e9);
    from.append(...steps.map((step) => new Option(clock.spell(step.start_ns, isExact))));
    to.append(...steps.map((step) => new Option(clock.spell(step.end_ns, isExact))));
    const choose = (first, last, list) => address.go(stretchAddress(stretchOf(first, last + 1)), list);
    from.onchange = () => choose(from.selectedIndex, Math.max(from.selectedIndex, to.selectedIndex), from);
    to.onchange = () => choose(Math.min(from.selectedIndex, to.selectedIndex), to.selectedIndex, to);
}

/** @param {Object[]} stalls */
function stallTable(stalls) {
    const thread = (row) => row.vcpu === null ? `${row.role} ${row.host_tid}` : `vCPU ${row.vcpu}`;
    return table("stalls", stalls, [
        textColumn("began", "start_ns", {
            text: (row) => clock.spell(row.start_ns, true),
            action: (row) => () => investigate({ ...row, end_ns: row.start_ns + row.duration_ns }),
        }),
        textColumn("lasted", "duration_ns", { text: stallLength, isNumber: true }), textColumn("tenant", "tenant"),
        { heading: "thread", value: thread, text: thread, isMinor: true }, textColumn("cause", "cause"),
        textColumn("culprit", "culprit"), textColumn("process", "process"), textColumn("function", "function"),
    ], 6);
}
