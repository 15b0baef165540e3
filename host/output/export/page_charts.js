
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

/** Whether a cause blocks, where others keep a thread waiting for a CPU. @param {string} cause */
function blocks(cause) {
    return Object.hasOwn(BLOCKED_HEADINGS, cause);
}

/** The columns that a heat map may have. Each is made once, so that sums can go by it. */
const heatColumns = {
    byCause: new Map(),
    byWay: new Map(),

    ofCause(cause) {
        if (!this.byCause.has(cause)) {
            const headings = blocks(cause) ? BLOCKED_HEADINGS : WAIT_HEADINGS;
            this.byCause.set(cause, { heading: Object.hasOwn(headings, cause) ? headings[cause] : String(cause), culprit: null });
        }
        return this.byCause.get(cause);
    },

    /** A culprit has one for the waits behind it, and another for each way in which it blocked. */
    of(cause, culprit) {
        if (culprit === null || cause === "self")
            return this.ofCause(cause);
        const way = blocks(cause) ? cause : null;
        if (!this.byWay.has(way))
            this.byWay.set(way, new Map());
        const columns = this.byWay.get(way);
        if (!columns.has(culprit))
            columns.set(culprit, { heading: nameOf(culprit) + (way ? ` (${way})` : ""), culprit });
        return columns.get(culprit);
    },
};

/**
 * The largest culprits of all the victims get a column each, and the rest go by cause.
 * @param {Choice} choice @returns {{victims: Sums, cells: Map<string, Sums>, totals: Sums}}
 */
function sumHeat(choice) {
    const forEachChosen = (visit) => choice.forEachLoss((victim, cause, culprit, lost_ns) => {
        if (choice.hasPair(victim, culprit))
            visit(victim, cause, heatColumns.of(cause, culprit), lost_ns);
    });
    const ranking = new Sums(), victims = new Sums();
    forEachChosen((victim, cause, column, lost_ns) => {
        victims.add(victim, lost_ns);
        if (column.culprit !== null)
            ranking.add(column, lost_ns);
    });
    const named = new Set(ranking.ranked().slice(0, HEAT_COLUMNS).filter((column, place) =>
        place === 0 || ranking.of(column) >= LEAST_HEAT * choice.periods.duration_ns));
    const cells = new Map([...victims.keys()].map((key) => [key, new Sums()])), totals = new Sums();
    forEachChosen((victim, cause, own, lost_ns) => {
        const column = named.has(own) ? own : heatColumns.ofCause(cause);
        cells.get(victim).add(column, lost_ns);
        totals.add(column, lost_ns);
    });
    return { victims, cells, totals };
}

/** @param {Choice} choice @param {ReturnType<sumHeat>} heat */
function heatMap(choice, { victims, cells, totals }) {
    const { duration_ns } = choice.periods, least_ns = LEAST_HEAT * duration_ns;
    const columns = totals.ranked().filter((column, place) => place === 0 || totals.of(column) >= least_ns);
    const isCrowded = columns.reduce((sum, { heading }) => sum + Math.max(heading.length, 6), 0) > Math.min(innerWidth / 14, 56);
    const figure = (lost_ns) => lost_ns < least_ns ? "" : (100 * lost_ns / duration_ns).toFixed(lost_ns < duration_ns / 10 ? 1 : 0);
    const tell = (name, column, lost_ns) =>
        `${name} lost ${spell("lost_ns", lost_ns)}, or ${percent(lost_ns / duration_ns)}: ${column.heading}`;
    const link = (id, text, victim, culprit) => control(id, element("button.link", text), () => {
        chooseVictim(victim, culprit);
        reveal("code");
    });
    const total = (column) => tipped(element("td.number", figure(totals.of(column))), () => [tell("All", column, totals.of(column))]);

    return firstFew("blame", victims.ranked(), 12, (shown) => {
        // A quiet host stays pale, and one tenant with many threads does not wash out the rest.
        const longest = Math.max(...shown.map((key) => Math.max(...cells.get(key).values())));
        const hottest = Math.min(Math.max(longest, 0.25 * duration_ns), duration_ns);
        const cell = (key, column) => {
            const lost_ns = cells.get(key).of(column), text = figure(lost_ns), told = tell(nameOf(key), column, lost_ns);
            const node = element("td.number", text && link(`cell ${key} ${column.heading}`, text, key, column.culprit));
            node.firstElementChild?.setAttribute("aria-label", plain(told));
            node.style.background = `color-mix(in srgb, var(--wait) ${75 * Math.min(lost_ns / hottest, 1)}%, var(--panel))`;
            return lost_ns ? tipped(node, () => [told]) : node;
        };
        const row = (key) => element("tr",
            tipped(element("td", link(`victim ${key}`, nameOf(key), key)), () => [`What ran while ${nameOf(key)} waited`]),
            ...columns.map((column) => cell(key, column)));
        return element("div.scrolls", element(isCrowded ? "table.heat.crowded" : "table.heat",
            element("tr", element("td"), ...columns.map(({ heading }) => tipped(element("th", element("span", heading)), () => [heading]))),
            victims.size > 1 ? element("tr.total", element("td", `all ${victims.size}`), ...columns.map(total)) : null,
            ...shown.map(row)));
    });
}

/** With a victim: that tenant and its culprits, with what they caused it. @param {Choice} choice */
function sumTenants(choice) {
    const waits = new Sums(), blocked = new Sums(), usage = sumUsage(choice.stretch);
    const causes = new Map([...usage.keys()].map((key) => [key, new Sums()]));
    choice.forEachLoss((victim, cause, culprit, lost_ns) => {
        causes.get(victim)?.add(cause, lost_ns);
        if (culprit !== null && culprit !== victim && (!choice.victim || choice.hasPair(victim, culprit)))
            (blocks(cause) ? blocked : waits).add(culprit, lost_ns);
    });
    const keys = choice.victim ? new Set([choice.victim, ...waits.keys(), ...blocked.keys()])
        : [...usage.keys()].filter((key) => choice.matches(key));
    const rows = [...keys].map((key) => {
        const { kind = null, state, cpu_ns, wait_ns } = tenants.get(key) ?? {}, own = usage.get(key);
        return {
            tenant: nameOf(key), tenant_key: key, kind: state && state !== "running" ? `${kind}, ${state}` : kind,
            cpu_ns: own && cpu_ns !== null ? own.cpu_ns : null,
            lost_ns: own && (wait_ns !== null || own.lost_ns) ? own.lost_ns : null,
            stall_ns: own && scope.measures_stalls ? own.stall_ns : null,
            caused_ns: scope.knows_culprits || waits.has(key) ? waits.of(key) : null, blocked_ns: blocked.of(key),
            cause: causes.get(key)?.ranked()[0] ?? null,
        };
    });
    const weight = (row) => row.tenant_key === choice.victim ? Number.MAX_VALUE
        : (choice.victim ? 0 : row.lost_ns) + row.caused_ns + row.blocked_ns;
    return rows.sort((a, b) => weight(b) - weight(a) || b.cpu_ns - a.cpu_ns);
}

/** @param {Choice} choice @param {Object[]} rows */
function tenantTable(choice, rows) {
    const { stretch, periods } = choice;
    return table("tenants", rows, [
        textColumn("tenant", "tenant", {
            action: (row) => row.tenant_key !== choice.victim && (() => chooseTenant(row.tenant_key)),
        }),
        textColumn("kind", "kind", { isMinor: true }), loadColumn("CPU", "cpu_ns", stretch.duration_ns),
        loadColumn("lost", "lost_ns", stretch.duration_ns, {
            action: (row) => row.lost_ns > 0 && !scope.victim && (() => chooseVictim(row.tenant_key)),
        }),
        loadColumn("wait caused", "caused_ns", periods.duration_ns),
        ...rows.some((row) => row.blocked_ns >= LEAST_HEAT * periods.duration_ns) ? [loadColumn("blocking caused", "blocked_ns", periods.duration_ns)] : [],
        numberColumn("longest stall", "stall_ns", (ns) => ns ? spell("stall_ns", ns) : "none"),
        textColumn("main cause", "cause"),
    ]);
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
        const node = tipped(element(`div.${name}`), () => [`${name} ${percent(share)}`]);
        node.style.width = percent(share);
        return node;
    };
    const used = new Set(vcpus.flatMap(budgetParts).map(([name]) => name));
    return element("div", legend(BUDGET_PARTS.filter((name) => used.has(name))),
        firstFew("budgets", vcpus, 12, (shown) => element("table", ...shown.map((vcpu) => element("tr",
            tipped(element("td", vcpu.tenant), () => [vcpu.tenant]), element("td.faint", `vCPU ${vcpu.vcpu ?? "?"}`),
            element("td.wide", element("div.bar", ...budgetParts(vcpu).map(segment))))))));
}
