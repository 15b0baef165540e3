
// The section on what ran: the hot functions, one function's callers and callees, and the flame graph.

const profile = new Profile(data.samples);

const SEARCHES = new Map(Object.entries({
    "": (wanted) => (name) => name.toLowerCase().includes(wanted.toLowerCase()),
    exact: (wanted) => (name) => name === wanted,
    pattern: (wanted) => RegExp.prototype.test.bind(new RegExp(wanted)),
}));

/** @returns {{test?: (label: Object) => boolean, fault?: string}} Neither, if nothing is searched for. */
function readSearch() {
    const wanted = address.get("search").trim(), verdicts = [];
    try {
        const test = (SEARCHES.get(address.get("match")) ?? SEARCHES.get(""))(wanted);
        return wanted ? { test: (label) => !!label.isFunction && (verdicts[label.index] ??= test(plain(label.name))) } : {};
    } catch (error) {
        return { fault: error.message };
    }
}

/** @param {string} heading @param {string} name */
function shareColumn(heading, name) {
    return numberColumn(heading, name, (count) => percent(count / profile.total[0]), { tip: (row) => counted(row[name], "sample") });
}

const FUNCTION_COLUMN = textColumn("function", "function", {
    action: (row) => row.label.isFunction && (() => {
        address.go({ function: row.function });
        byId("calls").scrollIntoView({ block: "nearest" });
    }),
    tip: (row) => describeLabel(row.label),
});

/** @param {Object[]} rows */
function functionTable(rows) {
    const labelColumn = (heading, name) =>
        ({ heading, value: (row) => row.label[name], text: (row) => row.label[name] ?? "-", isMinor: true });
    return table("functions", rows, [shareColumn("self", "self"), shareColumn("total", "total"), FUNCTION_COLUMN,
        textColumn("tenant", "tenant"), labelColumn("space", "space"), labelColumn("module", "where"),
        numberColumn("samples", "self", undefined, { isMinor: true })], 10);
}

/** @param {string} name */
function callTables(name) {
    const count = profile.countPassing((label) => !!label.isFunction && label.name === name);
    const side = ([id, rows]) => element(`div.${id}`, rows.length
        ? table(id, rows, [shareColumn("total", "total"), { ...FUNCTION_COLUMN, heading: id }], 6)
        : element("p.faint", `No ${id}.`));
    return [element("h3", `${name}: ${counted(count, "sample")}, ${percent(count / profile.total[0])} `,
        control("close", element("button", "Close"), () => address.go({ function: "" }))),
    element("div.sides", ...Object.entries(profile.neighbours(name)).map(side))];
}

/** @param {(label: Object) => boolean} test @param {number} hits @param {number} focus */
function describeHits(test, hits, focus) {
    const share = (root) => percent(profile.countPassing(test, root) / profile.total[root]);
    const wanted = `“${address.get("search").trim()}”`;
    return !hits ? `No function matches ${wanted}.`
        : `${wanted}: ${counted(hits, "function")}, in ${share(0)} of the samples`
            + (focus ? `, and in ${share(focus)} of those under ${profile.labels[focus].name}` : "");
}

/** @param {Choice} choice */
function explainNoSamples(choice) {
    if (!choice.victim)
        return "There are no samples here.";
    if (scope.has_tenants)
        return "This page has no such samples. It was exported with --tenant, and holds the code of those tenants only.";
    return hostInfo.get("sampler") === "perf" ? "These samples were taken without BPF, so they do not say who waited."
        : "No such sample was taken. Only a wait for a CPU has samples: for blocked time, see the stalls.";
}

/** @param {Choice} choice @param {boolean} isNew Whether the samples have yet to be counted for it. */
function drawCode(choice, isNew) {
    if (isNew)
        profile.count(choice);
    const { test, fault } = readSearch(), chosen = address.get("function"), count = profile.total[0];
    const zoom = Number(address.get("zoom")), focus = profile.total[zoom] ? zoom : 0;
    const hits = test ? profile.functions.filter((row) => test(row.label)) : profile.functions;
    const who = choice.matching?.size === 1 ? nameOf([...choice.matching][0]) : choice.typed && `“${choice.typed}”`;

    byId("code-title").textContent = plain(`What ${who ? `${who} ` : ""}ran`
        + (choice.victim ? ` while ${nameOf(choice.victim)} waited` : "")
        + (choice.stretch.isWhole ? "" : `, ${clock.spellSpan(choice.stretch)}`));
    byId("hits").textContent = plain(fault ?? (!count ? explainNoSamples(choice)
        : test ? describeHits(test, hits.length, focus) : counted(count, "sample")));
    byId("functions").replaceChildren(...hits.length ? [functionTable(hits)] : []);
    byId("calls").replaceChildren(...chosen && count ? callTables(chosen) : []);
    byId("flame-bar").hidden = !count;
    byId("flame-reset").hidden = !focus;
    const isMarked = (label) => !!(test?.(label) || (label.isFunction && label.name === chosen));
    byId("flame").replaceChildren(...count ? [flameGraph(profile, focus, isMarked, byId("flame").clientWidth)] : []);
}

function prepareCode() {
    byId("flame-bar").append(legend(["guest-user", "guest-kernel", "host-user", "host-kernel"]));
    byId("flame-reset").onclick = () => {
        address.go({ zoom: "" });
        byId("flame").querySelector("button").focus({ preventScroll: true });
    };
    if (profile.least > 1)
        byId("code").append(element("p.faint", `Callers with under ${profile.least} samples may be shown together as [rare callers]. `
            + "Every function's own samples are exact, but its total leaves out what it did as such a caller."));
}
