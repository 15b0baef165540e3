
const FLAME_ROW_PX = 20;
const FLAME_LEAST_PX = 1;

/**
 * @typedef {{name: string, space: string, where: string, isInferred: boolean, total: number,
 *            depth: number, parent: ?FlameNode, children: FlameNode[]}} FlameNode
 * @returns {FlameNode}
 */
function readFlame({ labels, nodes }) {
    const path = [];
    for (let at = 0; at < nodes.length; at += 3) {
        const depth = nodes[at];
        const [name, space, where, inferred] = labels[nodes[at + 1]];
        const parent = path[depth - 1] ?? null;
        path[depth] = { name, space, where, isInferred: !!inferred, total: nodes[at + 2], depth, parent, children: [] };
        parent?.children.push(path[depth]);
    }
    path[0].children.sort((a, b) => b.total - a.total);
    return path[0];
}

// Tenants on top, callees below. Only what is wide enough to see is drawn.
class FlameGraph {
    constructor(data) {
        this.root = readFlame(data);
        this.tenants = this.root.children;
        this.focus = this.root;
        this.least = data.least;
        this.nodes = new WeakMap(); // by their boxes
        [this.graph, this.search, this.matched, this.reset, this.detail] =
            ["graph", "search", "matched", "reset", "detail"].map((id) => document.getElementById(`flame-${id}`));

        document.getElementById("flame-legend").append(legend(["guest-user", "guest-kernel", "host-user", "host-kernel"]));
        this.graph.onclick = (event) => this.zoom(this.nodes.get(event.target) ?? this.focus);
        this.graph.onmouseover = (event) => this.describe(this.nodes.get(event.target));
        this.graph.onmouseleave = () => this.describe();
        this.reset.onclick = () => this.zoom(this.root);
        this.search.oninput = () => this.draw();
        window.addEventListener("resize", () => this.draw());
    }

    /** @param {(key: string) => boolean} isShown */
    filter(isShown) {
        this.root.children = this.tenants.filter((tenant) => isShown(tenant.where));
        this.root.total = this.root.children.reduce((sum, tenant) => sum + tenant.total, 0);
        this.zoom(this.root);
    }

    /** @param {FlameNode} node */
    zoom(node) {
        this.focus = node;
        this.reset.hidden = node === this.root;
        this.draw();
    }

    /** @param {FlameNode} node */
    matches(node) {
        return this.wanted !== "" && node.depth > 0 && node.name.toLowerCase().includes(this.wanted);
    }

    /** A sample counts once, however many of its frames match. */
    countMatches() {
        let count = 0;
        for (const pending = [this.focus]; pending.length;) {
            const node = pending.pop();
            if (this.matches(node))
                count += node.total;
            else
                node.children.forEach((child) => pending.push(child));
        }
        return count;
    }

    /** @param {FlameNode} [node] */
    describe(node) {
        const hint = this.least > 1 ? `Click to zoom. Frames with under ${this.least} samples are left out.` : "Click to zoom.";
        if (!node) {
            this.detail.replaceChildren(element("span.faint", this.root.total ? hint : "There are no samples."));
            return;
        }
        const notes = node.depth > 2 ? [node.space, node.where, node.isInferred && "inferred"] : [node.depth && node.space];
        this.detail.replaceChildren(element("b", node.name), element("span",
            ` ${[`${node.total} samples`, percent(node.total / this.root.total), ...notes].filter(Boolean).join(" · ")}`));
    }

    /** @param {FlameNode} node @param {number} left @param {number} width In pixels. */
    box(node, left, width) {
        const box = element("div", width > 24 ? node.name : null);
        box.className = node.space;
        box.classList.toggle("inferred", node.isInferred);
        box.classList.toggle("match", this.matches(node));
        Object.assign(box.style, { left: `${left}px`, width: `${width}px`, top: `${node.depth * FLAME_ROW_PX}px` });
        this.nodes.set(box, node);
        return box;
    }

    draw() {
        this.wanted = this.search.value.trim().toLowerCase();
        const width = this.graph.clientWidth;
        const scale = width / this.focus.total;
        const boxes = document.createDocumentFragment();
        for (let node = this.focus.parent; node; node = node.parent)
            boxes.append(this.box(node, 0, width));

        let rows = 0;
        for (const pending = this.focus.total ? [[this.focus, 0]] : []; pending.length;) {
            let [node, left] = pending.pop();
            boxes.append(this.box(node, left, node.total * scale));
            rows = Math.max(rows, node.depth + 1);
            for (const child of node.children) {
                if (child.total * scale >= FLAME_LEAST_PX || child.depth === 1)
                    pending.push([child, left]);
                left += child.total * scale;
            }
        }
        this.graph.replaceChildren(boxes);
        this.graph.style.height = `${rows * FLAME_ROW_PX}px`;
        this.matched.textContent = this.wanted && this.focus.total ? `${percent(this.countMatches() / this.focus.total)} match` : "";
        this.describe();
    }
}
