
// The data has the recording in steps of time. Here they are summed for what the reader has chosen.

const data = JSON.parse(byId("data").textContent);
const { steps, texts } = data;
const [scope] = data.scope.rows;
const hostInfo = new Map(data.host_info.rows.map((row) => [row.key, row.value]));
const clock = new Clock(hostInfo.get("started_ns"), steps);

const [measuresCpu, measuresWaits] = ["cpu_ns", "wait_ns"].map((name) => data.tenants.rows.some((row) => row[name] !== null));

/** By key. Those that are only culprits have just a name and a kind. */
const tenants = new Map([...data.names.rows, ...data.tenants.rows].map((row) => [row.tenant_key, row]));
const namesakes = groupBy([...tenants.values()], (row) => row.tenant);

/** @param {?string} key */
function nameOf(key) {
    return tenants.get(key)?.tenant ?? key ?? "[unknown]";
}

/** What picks just this tenant, in the box or the address. @param {string} key */
function handleOf(key) {
    const name = nameOf(key);
    return namesakes.get(name)?.length === 1 && !tenants.has(name) && name === plain(name).trim() && !/[*?]/.test(name)
        ? name : key;
}

/** As --tenant, a key comes first, then a name or a pattern. Failing those, part of a name will do. @param {string} typed */
function findTenants(typed) {
    if (tenants.has(typed))
        return [typed];
    const glob = typed.replace(/[\\^$.+()[\]{}|]/g, "\\$&").replace(/\*+/g, ".*").replaceAll("?", ".");
    const passing = (test) => [...tenants.keys()].filter((key) => test(plain(nameOf(key))));
    const pattern = new RegExp(`^${glob}$`), whole = passing((name) => pattern.test(name));
    return whole.length ? whole : passing((name) => name.toLowerCase().includes(typed.toLowerCase()));
}

/** The steps from FIRST up to END. @param {number} first @param {number} end */
function stretchOf(first, end) {
    const own = steps.slice(first, end);
    return {
        first, end, steps: own, isWhole: own.length === steps.length,
        start_ns: own[0]?.start_ns ?? 0, end_ns: own.at(-1)?.end_ns ?? 0,
        duration_ns: own.reduce((sum, step) => sum + step.duration_ns, 0),
    };
}

const whole = stretchOf(0, steps.length);

/** As --from and --to, the steps whose middle lies between; else the one around them. @param {number} from_ns @param {number} to_ns */
function stretchBetween(from_ns, to_ns) {
    const count = (isBefore) => steps.filter((step) => isBefore((step.start_ns + step.end_ns) / 2)).length;
    const first = count((middle_ns) => middle_ns < from_ns), end = count((middle_ns) => middle_ns <= to_ns);
    if (first < end)
        return stretchOf(first, end);
    const around = steps.findIndex((step) => step.start_ns <= from_ns && from_ns < step.end_ns);
    return around < 0 ? whole : stretchOf(around, around + 1);
}

/** The part of the address that says it. */
function stretchAddress(stretch) {
    const seconds = (time_ns) => stretch.isWhole ? "" : String(Math.round(time_ns / 1e6) / 1e3);
    return { from: seconds(stretch.start_ns), to: seconds(stretch.end_ns) };
}

/** @param {Object} step @param {(key: string, cpu_ns: number, wait_ns: number, blocked_ns: number, stall_ns: number) => void} visit */
function forEachUsage({ usage }, visit) {
    for (let at = 0; at < usage.length; at += 5)
        visit(texts[usage[at]], 1e3 * usage[at + 1], 1e3 * usage[at + 2], 1e3 * usage[at + 3], 1e3 * usage[at + 4]);
}

/** @returns {Map<string, {cpu_ns: number, lost_ns: number, stall_ns: number}>} */
function sumUsage(stretch) {
    const sums = new Map(data.tenants.rows.map((row) => [row.tenant_key, { cpu_ns: 0, lost_ns: 0, stall_ns: 0 }]));
    for (const step of stretch.steps)
        forEachUsage(step, (key, cpu_ns, wait_ns, blocked_ns, stall_ns) => {
            if (!sums.has(key))
                sums.set(key, { cpu_ns: 0, lost_ns: 0, stall_ns: 0 });
            const sum = sums.get(key);
            sum.cpu_ns += cpu_ns;
            sum.lost_ns += wait_ns + blocked_ns;
            sum.stall_ns = Math.max(sum.stall_ns, stall_ns);
        });
    return sums;
}

/** Its keys are the tenants that the page is about. */
const wholeUsage = sumUsage(whole);

/** The filters in the address. As in `report`, once there is a victim the box chooses among its culprits. */
class Choice {
    constructor() {
        this.stretch = stretchBetween(1e9 * address.get("from"), 1e9 * (address.get("to") || Infinity));
        // Culprits are known only for whole detail periods.
        let { first, end } = this.stretch;
        while (first > 0 && !steps[first - 1].lost)
            first--;
        while (end > 0 && !steps[end - 1].lost)
            end++;
        this.periods = stretchOf(first, end);

        const victim = address.get("victim");
        this.victim = scope.victim ?? (victim && !tenants.has(victim) ? namesakes.get(victim)?.[0].tenant_key ?? victim : victim);
        this.typed = address.get("tenant").trim();
        this.matching = this.typed ? new Set(findTenants(this.typed).filter((key) => this.victim || wholeUsage.has(key))) : null;
        this.unknown = this.victim && !scope.victim && !wholeUsage.has(this.victim) ? victim
            : this.matching?.size === 0 ? this.typed : null;
    }

    /** @param {?string} key */
    matches(key) {
        return !this.matching || this.matching.has(key);
    }

    /** Whether the page is now about this tenant. @param {string} key */
    isSubject(key) {
        return this.victim ? key === this.victim : this.matches(key);
    }

    /** @param {?string} victim @param {?string} culprit */
    hasPair(victim, culprit) {
        return this.victim ? victim === this.victim && this.matches(culprit) : this.matches(victim);
    }

    /** @param {number} start_ns @param {number} end_ns */
    overlaps(start_ns, end_ns) {
        return this.stretch.isWhole || (start_ns < this.stretch.end_ns && end_ns > this.stretch.start_ns);
    }

    /** Of all tenants. @param {(victim: string, cause: string, culprit: ?string, lost_ns: number) => void} visit */
    forEachLoss(visit) {
        for (const { lost = [] } of this.periods.steps)
            for (let at = 0; at < lost.length; at += 4)
                visit(texts[lost[at]], texts[lost[at + 1]], texts[lost[at + 2]], 1e3 * lost[at + 3]);
    }
}

/** Asks what ran while a tenant waited. @param {string} victim @param {?string} [culprit] @param {Object} [stretch] */
function chooseVictim(victim, culprit, stretch) {
    address.go({
        victim: scope.victim ? "" : handleOf(victim), tenant: culprit ? handleOf(culprit) : "", zoom: "", function: "",
        ...stretch && stretchAddress(stretch),
    });
}

/** @param {string} key */
function chooseTenant(key) {
    address.go({ tenant: handleOf(key), zoom: "" });
}

// With these findings the code to look at is others', even where no one culprit is named.
const OTHERS_CODES = ["noisy-neighbour", "host-work", "unexplained-wait", "pinning"];

/** Goes to the time of a finding or a stall, and to its tenant: as a victim, if others took its time. */
function investigate({ start_ns, end_ns, code, tenant_key: key, culprit_key }) {
    const stretch = stretchBetween(start_ns, end_ns);
    if (key && (scope.victim || OTHERS_CODES.includes(code) || (culprit_key && culprit_key !== key)))
        chooseVictim(key, null, stretch);
    else
        address.go({ ...stretchAddress(stretch), victim: "", tenant: key ? handleOf(key) : "", zoom: "", function: "" });
    reveal("timeline");
}
