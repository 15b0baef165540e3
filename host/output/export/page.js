
// Every other table in the data goes under "More".
const CHARTED = ["findings", "stalls", "exits", "host_info", "scope", "names"];
// The boxes and lists that show a part of the address as it is.
const FIELDS = ["tenant", "search", "match"];
// A change to any other part redraws only the code.
const FILTERS = ["from", "to", "victim", "tenant"];

const openDetails = new Set();
let choice;

/** @param {string} label @param {string} text */
function remark(label, text) {
    return element("p.remark", element("b", label), ...String(text).split("\n").flatMap((line) => [line, element("br")]));
}

function drawPreamble() {
    const title = `${hostInfo.get("hostname") ?? "A host"}, by tenant`;
    document.title = plain(`virtprof: ${title}`);
    byId("title").textContent = plain(title);

    const from = clock.isKnown ? ` from ${clock.dateAndTime(whole.start_ns).slice(0, 19)} ${data.zone}` : "";
    const length = whole.duration_ns < 600e9 ? spell("duration_ns", whole.duration_ns) : scaled(whole.duration_ns / 60e9, 60, ["min", "h"]);
    const facts = [length + from, hostInfo.has("kernel") && `Linux ${hostInfo.get("kernel")}`,
        hostInfo.get("cpu_model"), data.filters];
    byId("when").textContent = plain(facts.filter(Boolean).join(" · "));

    // These views' own warnings go in their sections.
    const sections = { findings: "findings", stalls: "stalls", scope: "code" };
    const warnings = new Set(Object.entries(data).flatMap(([name, view]) => name in sections ? [] : view.warnings ?? []));
    const damaged = steps.filter((step) => step.is_damaged);
    if (damaged.length)
        warnings.add(`the recording is damaged, so figures are too low in some of ${clock.spellSpan({ ...damaged[0], end_ns: damaged.at(-1).end_ns })}`);
    byId("preamble").append(...hostInfo.has("note") ? [remark("Note: ", hostInfo.get("note"))] : [],
        ...[...warnings].map((text) => remark("Warning: ", text)));
    for (const [name, id] of Object.entries(sections))
        byId(id).querySelector("h2").after(...data[name].warnings.filter((text) => !warnings.has(text)).map((text) => remark("Warning: ", text)));
    for (const key of tenants.keys())
        byId("tenant-names").append(new Option(plain(handleOf(key) ?? "")));
}

/** @param {Object} row */
function findingItem(row) {
    // The advice ends with its command.
    const advice = row.command ? [row.advice.slice(0, -row.command.length), element("code", row.command)] : [row.advice];
    const leadsOn = row.severity !== "note" && (row.tenant_key !== null || !stretchBetween(row.start_ns, row.end_ns).isWhole);
    return withSeverity(row, element("div.finding",
        element("p", element("span.severity", row.severity), " ", element("span.code", row.code), " ", element("b", row.finding), " ",
            leadsOn ? control(`finding ${row.finding}`, element("button", "Investigate"), () => investigate(row)) : null),
        element("p.faint", row.evidence), element("p", ...advice)));
}

/** Only `report` judges. So a stretch has the findings that reach into it, with the figures of their own times. */
function findingList() {
    const concerns = (row) => row.tenant_key === null
        || (choice.victim ? choice.hasPair(row.tenant_key, row.culprit_key) : choice.matches(row.tenant_key) || choice.matches(row.culprit_key));
    const rows = data.findings.rows.filter((row) => concerns(row) && choice.overlaps(row.start_ns, row.end_ns));
    const { isWhole, start_ns, end_ns } = choice.stretch;
    // Seconds count from a folder's oldest run, which may have been dropped by the time that the command is run.
    const { from, to } = hostInfo.get("endless") && clock.isKnown
        ? { from: clock.option(start_ns), to: clock.option(end_ns) } : stretchAddress(choice.stretch);
    const isVerdict = isWhole && !data.findings.rows.length;
    const none = isVerdict ? data.verdict
        : `No finding${choice.victim || choice.typed ? " about these tenants" : ""} ${isWhole ? "was made" : "reaches into this stretch"}.`;
    return element("div",
        rows.length ? firstFew("findings", rows, 4, (shown) => element("div", ...shown.map(findingItem))) : element("p", none),
        data.gaps && !isVerdict ? element("p.faint", data.gaps) : null,
        isWhole ? null : element("p.faint", "To judge just this stretch: ", element("code", `${data.report_command} --from ${from} --to ${to}`)));
}

/** @param {(name: string) => Object[]} rowsOf */
function otherTables(rowsOf) {
    const folded = (name, draw) => {
        const details = element("details", element("summary", name));
        details.addEventListener("toggle", () => details.append(draw()), { once: true });
        details.addEventListener("toggle", () => details.open ? openDetails.add(name) : openDetails.delete(name));
        details.open = openDetails.has(name);
        return details;
    };
    const names = Object.keys(data).filter((name) => data[name].rows && !CHARTED.includes(name) && rowsOf(name).length);
    const facts = [...hostInfo].map(([key, value]) => element("tr", element("th", key), element("td.wide", spell(key, value))));
    return element("div", ...names.map((name) => folded(name, () => wholeTable(`view-${name}`, rowsOf(name)))),
        folded("host info", () => element("div.scrolls", element("table.plain", ...facts))));
}

/** @param {Object[]} rows */
function exitTable(rows) {
    const { duration_ns } = whole;
    return table("exits", rows, [
        textColumn("tenant", "tenant"), textColumn("reason", "reason"),
        numberColumn("a second", "count", (count) => (count * 1e9 / duration_ns).toFixed(1)),
        loadColumn("handling", "handling_ns", duration_ns), numberColumn("median", "handling_p50_ns"),
        numberColumn("99th percentile", "handling_p99_ns"), loadColumn("waiting", "wait_ns", duration_ns),
        loadColumn("sleeping", "sleep_ns", duration_ns),
    ]);
}

/** @param {string} id @param {Object[]} rows @param {(rows: Object[]) => Node} draw @param {string} [whenEmpty] */
function fill(id, rows, draw, whenEmpty) {
    byId(id).querySelector(".body").replaceChildren(rows.length ? draw(rows) : element("p.faint", whenEmpty));
}

/** What is chosen, each with a way to take it back. */
function drawChips() {
    const chip = (text, changes) => {
        const node = control(`chip ${Object.keys(changes)}`, element("button.chip", text), () => address.go(changes));
        node.setAttribute("aria-label", plain(`Clear: ${text}`));
        return node;
    };
    const { stretch, victim, typed } = choice;
    byId("chips").replaceChildren(...[
        !stretch.isWhole && chip(clock.spellSpan(stretch), { from: "", to: "" }),
        victim && !scope.victim && chip(`victim ${nameOf(victim)}`, { victim: "", tenant: "", zoom: "" }),
        typed && chip(`${victim ? "culprit" : "tenant"} ${typed}`, { tenant: "", zoom: "" }),
    ].filter(Boolean));
    byId("tenant").placeholder = victim ? "Filter culprits" : "Filter tenants";
    byId("from").selectedIndex = stretch.first;
    byId("to").selectedIndex = stretch.end - 1;
}

/** Those with incidents come first. The order does not follow the stretch, so that lanes stay put under a drag. @param {Object[]} rows */
function laneKeys(rows) {
    if (choice.victim)
        return rows.map((row) => row.tenant_key).filter((key) => wholeUsage.has(key));
    const named = data.findings.rows.filter((row) => row.severity !== "note").flatMap((row) => [row.tenant_key, row.culprit_key]);
    const busiest = [...wholeUsage].sort(([, a], [, b]) => b.cpu_ns + b.lost_ns - a.cpu_ns - a.lost_ns).map(([key]) => key);
    return [...new Set([...named, ...busiest])].filter((key) => key !== null && wholeUsage.has(key) && choice.matches(key));
}

function explainNoStalls() {
    if (!scope.measures_stalls)
        return "Stalls were not measured.";
    return choice.stretch.isWhole && !choice.victim && !choice.typed ? "No thread stalled for 20 ms or more."
        : "None of the stalls in this page passes the filters.";
}

function drawTenants() {
    const { stretch, periods } = choice, heat = sumHeat(choice), rows = sumTenants(choice);
    const rowsOf = (name) => data[name].rows.filter((row) => !row.tenant_key || choice.isSubject(row.tenant_key));
    const stalls = data.stalls.rows.filter((row) =>
        choice.hasPair(row.tenant_key, row.culprit_key) && choice.overlaps(row.start_ns, row.start_ns + row.duration_ns));

    fill("findings", [choice], findingList);
    fill("timeline", steps.length ? laneKeys(rows) : [], (keys) => timeline(choice, keys), "No CPU time was measured.");
    fill("tenants", rows, () => tenantTable(choice, rows), "No tenant ran.");
    fill("blame", [...heat.victims], () => heatMap(choice, heat), "No lost time was measured here.");
    byId("periods").textContent = periods.steps.length === stretch.steps.length ? ""
        : `Culprits were stored less often than totals. So the heat map, what each tenant caused and the main causes cover ${clock.spellSpan(periods)}.`;
    fill("stalls", stalls, stallTable, explainNoStalls());
    fill("budgets", rowsOf("vcpus"), budgetBars, "No vCPU was seen.");
    fill("exits", rowsOf("exits"), exitTable, "No VM exit was traced.");
    fill("more", [rowsOf], () => otherTables(rowsOf));
}

/** @param {string[]} [changed] The names in the address that may have changed; without them, any. */
function draw(changed) {
    const isNew = !changed || changed.some((name) => FILTERS.includes(name));
    if (isNew)
        choice = new Choice();
    for (const name of FIELDS)
        if (byId(name).value !== address.get(name))
            byId(name).value = address.get(name);
    showTip(null);
    byId("nothing").textContent = choice.unknown === null ? "" : plain(`No tenant in this page matches “${choice.unknown}”.`);
    byId("sections").hidden = choice.unknown !== null;
    document.body.classList.toggle("narrowed", !choice.stretch.isWhole);
    keepingFocus(() => {
        if (isNew) {
            drawChips();
            drawTenants();
        }
        drawCode(choice, isNew);
    });
}

for (const name of FIELDS)
    byId(name).oninput = ({ target }) => address.go({ [name]: target.value }, target);
let drawnWidth = innerWidth;
window.addEventListener("resize", () => drawnWidth !== (drawnWidth = innerWidth) && draw());
address.onChange = draw;
drawPreamble();
prepareStretchLists();
prepareCode();
draw();
