
const data = JSON.parse(document.getElementById("data").textContent);
const duration_ns = data.tenants.duration_ns;
const hostInfo = new Map(data.host_info.rows.map((row) => [row.key, row.value]));
const clock = new Clock(hostInfo.get("started_ns"), data.zone_offset);
const flameGraph = new FlameGraph(data.flame);

// Every other table in the data goes under "More".
const CHARTED = ["findings", "overview", "lost", "stalls", "exits", "host_info"];

/** @param {string} heading @param {string} name */
function textColumn(heading, name) {
    return { heading, text: (row) => spell(name, row[name]) };
}

/** @param {string} heading @param {string} name @param {(value: number) => string} [text] */
function numberColumn(heading, name, text = (value) => spell(name, value)) {
    return { heading, text: (row) => row[name] === null ? "-" : text(row[name]), isNumber: true };
}

/** @param {string} heading @param {string} name */
function loadColumn(heading, name) {
    return numberColumn(heading, name, (time_ns) => percent(time_ns / duration_ns));
}

function drawPreamble() {
    const title = `${hostInfo.get("hostname") ?? "A host"}, by tenant`;
    document.title = plain(`virtprof: ${title}`);
    document.getElementById("title").textContent = plain(title);

    const from = clock.isKnown ? ` from ${clock.dateAndTime(data.start_ns).slice(0, 19)} ${data.zone}` : "";
    const facts = [`${spell("duration_ns", duration_ns)}${from}`, hostInfo.has("kernel") && `Linux ${hostInfo.get("kernel")}`,
        hostInfo.get("cpu_model"), data.filters];
    document.getElementById("when").textContent = plain(facts.filter(Boolean).join(" · "));

    const lines = (text) => String(text).split("\n").flatMap((line) => [line, element("br")]);
    const warnings = new Set(Object.values(data).flatMap((view) => view.warnings ?? []));
    document.getElementById("preamble").append(
        ...hostInfo.has("note") ? [element("p", element("b", "Note: "), ...lines(hostInfo.get("note")))] : [],
        ...[...warnings].map((text) => element("p.faint", "Warning: ", ...lines(text))));
    document.getElementById("tenant-names").append(
        ...data.tenants.rows.map((row) => new Option(plain(row.tenant ?? ""))));
}

/** @param {Object[]} findings */
function findingList(findings) {
    const item = (row) => {
        // The advice ends with its command.
        const advice = row.command ? [row.advice.slice(0, -row.command.length), element("code", row.command)] : [row.advice];
        const node = element("div.finding", element("p", element("span.code", row.code), row.finding),
            element("p.faint", row.evidence), element("p", ...advice));
        node.classList.add(row.severity);
        return node;
    };
    return element("div", firstFew(findings, 4, (shown) => element("div", ...shown.map(item))),
        data.gaps ? element("p.faint", data.gaps) : null);
}

/** @param {(name: string) => Object[]} rowsOf */
function otherTables(rowsOf) {
    const folded = (name, draw) => {
        const details = element("details", element("summary", name));
        details.addEventListener("toggle", () => details.append(draw()), { once: true });
        return details;
    };
    const names = Object.keys(data).filter((name) => data[name].rows && !CHARTED.includes(name) && rowsOf(name).length);
    const facts = [...hostInfo].map(([key, value]) => element("tr", element("th", key), element("td.wide", spell(key, value))));
    return element("div", ...names.map((name) => folded(name, () => wholeTable(rowsOf(name)))),
        folded("host info", () => element("table.plain", ...facts)));
}

/** @param {string} id @param {Object[]} rows @param {(rows: Object[]) => Node} draw @param {string} whenEmpty */
function fill(id, rows, draw, whenEmpty) {
    document.querySelector(`#${id} > div`).replaceChildren(rows.length ? draw(rows) : element("p.faint", whenEmpty));
}

/** A whole name picks that tenant, and part of one picks all that have it. */
function chosenTenants() {
    const typed = document.getElementById("tenant-filter").value.trim().toLowerCase();
    const nameOf = (row) => plain(row.tenant ?? "").toLowerCase();
    const exact = data.tenants.rows.filter((row) => nameOf(row) === typed);
    const keys = new Set((exact.length ? exact : data.tenants.rows.filter((row) => nameOf(row).includes(typed)))
        .map((row) => row.tenant_key));
    return (key) => !typed || !key || keys.has(key);
}

function drawTenants() {
    const isShown = chosenTenants();
    const rowsOf = (name) => data[name].rows.filter((row) => isShown(row.victim_key ?? row.tenant_key));
    const loads = new Map(data.timeline.map(([key, cpu, wait, blocked]) => [key, { cpu, wait, blocked }]));
    const tracks = rowsOf("tenants").filter((row) => loads.has(row.tenant_key))
        .map((row) => ({ name: row.tenant, ...loads.get(row.tenant_key) }));
    const incidents = rowsOf("findings").filter((row) => row.severity !== "note");
    const measuresStalls = data.overview.rows.some((row) => row.stall_ns !== null);

    fill("findings", rowsOf("findings"), findingList,
        data.findings.rows.length ? "No finding is about these tenants." : data.verdict);
    fill("tenants", rowsOf("overview"), (rows) => table(rows, [
        textColumn("tenant", "tenant"), textColumn("kind", "kind_and_state"), loadColumn("CPU", "cpu_ns"),
        loadColumn("lost", "lost_ns"), numberColumn("longest stall", "stall_ns", (ns) => ns ? spell("stall_ns", ns) : "none"),
        textColumn("main cause", "cause"),
    ]), "No tenant has that name.");
    fill("blame", rowsOf("lost"), (rows) => heatMap(rows, duration_ns), "No lost time was measured.");
    fill("when-lost", [...incidents, ...rowsOf("stalls")],
        (rows) => stallLanes(rows, clock, data.start_ns, duration_ns), "None was found.");
    fill("stalls", rowsOf("stalls"), (rows) => stallTable(rows, clock),
        measuresStalls ? "No thread stalled for 20 ms or more." : "Stalls were not measured.");
    fill("budgets", rowsOf("vcpus"), budgetBars, "No vCPU was seen.");
    fill("timeline", tracks, (rows) => timeline(rows, clock, data.start_ns, duration_ns), "No CPU time was measured.");
    fill("exits", rowsOf("exits"), (rows) => table(rows, [
        textColumn("tenant", "tenant"), textColumn("reason", "reason"),
        numberColumn("a second", "count", (count) => (count * 1e9 / duration_ns).toFixed(1)),
        loadColumn("handling", "handling_ns"), numberColumn("median", "handling_p50_ns"),
        numberColumn("99th percentile", "handling_p99_ns"), loadColumn("waiting", "wait_ns"),
        loadColumn("sleeping", "sleep_ns"),
    ]), "No VM exit was traced.");
    document.querySelector("#more > div").replaceChildren(otherTables(rowsOf));
    flameGraph.filter(isShown);
}

drawPreamble();
drawTenants();
document.getElementById("tenant-filter").oninput = drawTenants;
