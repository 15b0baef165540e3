
const NOT_CODE = ["all", "tenant", "container", "process", "rare"];

/** The call tree, as page_samples.h describes it. A node is a number, higher than its parent's; the root is 0. */
class Profile {
    constructor({ labels, nodes, steps: counts, least }) {
        this.counts = counts;
        this.least = least;
        const known = [];
        for (let at = 0; at < labels.length; at += 4) {
            const [name, space, where] = [0, 1, 2].map((offset) => texts[labels[at + offset]]);
            known.push({ index: known.length, name, space, where, isInferred: !!labels[at + 3], isFunction: !NOT_CODE.includes(space) });
        }
        this.labelCount = known.length;
        this.labels = [{ name: "all", space: "all" }];
        const size = nodes.length / 2 + 1;
        for (const name of ["parent", "tenant", "firstChild", "nextSibling"])
            this[name] = new Int32Array(size);
        for (let node = 1; node < size; node++) {
            const parent = this.parent[node] = node - nodes[2 * node - 2];
            this.labels.push(known[nodes[2 * node - 1]]);
            this.tenant[node] = this.tenant[parent] || node;
            this.nextSibling[node] = this.firstChild[parent];
            this.firstChild[parent] = node;
        }
        this.self = new Float64Array(size);
        this.total = new Float64Array(size);
    }

    /** Sums the chosen samples into `self`, `total` and `functions`. @param {Choice} choice */
    count(choice) {
        this.self.fill(0);
        for (const run of this.counts.slice(choice.stretch.first, choice.stretch.end).flat())
            if (texts[run[0]] === (choice.victim || null))
                for (let at = 1, node = 0; at < run.length; at += 2)
                    this.self[node += run[at]] += run[at + 1];
        this.total.fill(0);
        for (let node = this.self.length - 1; node > 0; node--) {
            if (!choice.matches(this.labels[this.tenant[node]].where))
                this.self[node] = 0;
            this.total[this.parent[node]] += this.total[node] += this.self[node];
        }
        this.functions = this.sumFunctions();
    }

    /** Those that have samples. @param {number} node */
    children(node) {
        const children = [];
        for (let child = this.firstChild[node]; child; child = this.nextSibling[child])
            if (this.total[child])
                children.push(child);
        return children;
    }

    /** From the root down to NODE. @param {number} node */
    path(node) {
        const path = [node];
        while (node)
            path.push(node = this.parent[node]);
        return path.reverse();
    }

    /**
     * Sums the samples under ROOT by the keys of their frames. A sample counts once for a key, however often it has it.
     * @param {(node: number) => *} keyOf Gives null for a frame that does not count. @param {number} [root]
     */
    sumOnce(keyOf, root = 0) {
        const sums = new Sums(), owners = new Map(), onPath = new Uint8Array(this.total.length);
        for (const pending = [root]; pending.length;) {
            const node = pending.pop();
            if (node < 0) {
                onPath[~node] = 0;
                continue;
            }
            const key = keyOf(node);
            if (key !== null && !onPath[owners.get(key) ?? 0]) {
                sums.add(key, this.total[node]);
                owners.set(key, node);
                onPath[node] = 1;
                pending.push(~node);
            }
            for (let child = this.firstChild[node]; child; child = this.nextSibling[child])
                if (this.total[child])
                    pending.push(child);
        }
        return sums;
    }

    /** The rows of the `functions` view. */
    sumFunctions() {
        const rows = new Map();
        const totals = this.sumOnce((node) => {
            const label = this.labels[node];
            if (!label.isFunction)
                return null;
            const key = this.tenant[node] * this.labelCount + label.index;
            if (!rows.has(key)) {
                const tenant = this.labels[this.tenant[node]];
                rows.set(key, { function: label.name, tenant: tenant.name, tenant_key: tenant.where, label, self: 0, total: 0 });
            }
            rows.get(key).self += this.self[node];
            return key;
        });
        totals.forEach((total, key) => rows.get(key).total = total);
        return [...rows.values()].sort((a, b) => b.self - a.self || b.total - a.total);
    }

    /** The samples under ROOT that have a frame which passes, be it ROOT's own caller. @param {(label: Object) => boolean} test */
    countPassing(test, root = 0) {
        if (this.path(root).some((node) => test(this.labels[node])))
            return this.total[root];
        return this.sumOnce((node) => test(this.labels[node]) || null, root).of(true);
    }

    /** What calls a function, and what it calls. As in the `callers` view, only its innermost call counts. @param {string} name */
    neighbours(name) {
        const { labels, parent, self } = this, callers = new Sums(), callees = new Sums();
        // On the path to each node: that call, and the frame below it.
        const call = new Int32Array(self.length), below = new Int32Array(self.length);
        for (let node = 1; node < self.length; node++) {
            const isIt = labels[node].isFunction && labels[node].name === name;
            call[node] = isIt ? node : call[parent[node]];
            below[node] = isIt || !call[node] ? 0 : below[parent[node]] || node;
            if (self[node] && call[node])
                callers.add(labels[parent[call[node]]], self[node]);
            if (self[node] && below[node])
                callees.add(labels[below[node]], self[node]);
        }
        const rows = (sums) => sums.ranked().map((label) => ({
            function: label.space === "process" ? `process ${label.name}` : label.name, label, total: sums.of(label),
        }));
        return { callers: rows(callers), callees: rows(callees) };
    }
}
