
const FLAME_ROW_PX = 20;
const LEAST_FRAME_PX = 2;
const LEAST_TENANT_PX = 6;
const LEAST_NAMED_PX = 20;

/** @param {Object} label */
function describeLabel({ space, where, isInferred, isFunction }) {
    return isFunction ? [where, space, isInferred && "inferred"].filter(Boolean).join(" · ") : "";
}

/** The arrow keys move among the boxes, of which only one is a stop for Tab. @param {KeyboardEvent} event @param {Object[]} boxes */
function moveInFlame(event, boxes) {
    const here = boxes.find((box) => box.node === event.target);
    const row = (depth) => boxes.filter((box) => box.depth === depth).sort((a, b) => a.left - b.left);
    const across = (offset) => row(here.depth)[row(here.depth).indexOf(here) + offset];
    const move = {
        ArrowLeft: () => across(-1), ArrowRight: () => across(1), ArrowUp: () => here.above,
        ArrowDown: () => boxes.filter((box) => box.above === here).sort((a, b) => b.width - a.width)[0],
    }[event.key];
    if (!here || !move || event.altKey)
        return;
    event.preventDefault();
    move()?.node.focus();
}

/**
 * Tenants on top, callees below. Only what is wide enough to see is drawn.
 * @param {Profile} profile @param {number} focus The node that is zoomed to.
 * @param {(label: Object) => boolean} isMarked @param {number} width_px
 */
function flameGraph(profile, focus, isMarked, width_px) {
    const { labels, total, self } = profile, boxes = [], pixels = (count) => width_px * count / total[focus];
    const shareOf = (count) => `${counted(count, "sample")}, ${percent(count / total[0])}`;
    const addBox = (node, above, left, count) => {
        const box = { node, above, left, width: count / total[focus], depth: above ? above.depth + 1 : 0 };
        node.tabIndex = -1;
        Object.assign(node.style, { left: `${100 * left}%`, width: `${100 * box.width}%`, top: `${box.depth * FLAME_ROW_PX}px` });
        boxes.push(box);
        return box;
    };
    const addFrame = (frame, above, left) => {
        const label = labels[frame], count = Math.min(total[frame], total[focus]);
        const node = element("button", pixels(count) > LEAST_NAMED_PX ? label.name : null);
        node.className = label.space;
        node.classList.toggle("inferred", !!label.isInferred);
        node.classList.toggle("match", isMarked(label));
        node.setAttribute("aria-label", plain(`${label.name}, ${shareOf(total[frame])}`));
        control(`frame ${frame}`, node, () => address.go({ zoom: frame ? String(frame) : "" }));
        tipped(node, () => [label.name, shareOf(total[frame]) + (self[frame] ? `; ${self[frame]} in itself` : ""), describeLabel(label)]);
        return addBox(node, above, left, count);
    };

    const first = profile.path(focus).reduce((above, frame) => addFrame(frame, above, 0), null);
    first.node.tabIndex = 0;
    for (const pending = [[focus, first]]; pending.length;) {
        const [frame, box] = pending.pop();
        const wide = profile.children(frame).filter((child) => pixels(total[child]) >= (frame ? LEAST_FRAME_PX : LEAST_TENANT_PX));
        wide.sort((a, b) => frame ? COLLATOR.compare(labels[a].name, labels[b].name) : total[b] - total[a]);
        let left = box.left;
        for (const child of wide) {
            pending.push([child, addFrame(child, box, left)]);
            left += total[child] / total[focus];
        }
    }

    // The tenants that are too thin to draw share the last box, which opens a list of them.
    const thin = focus ? [] : profile.children(0).filter((child) => pixels(total[child]) < LEAST_TENANT_PX);
    const thinCount = thin.reduce((sum, child) => sum + total[child], 0);
    const title = `${counted(thin.length, "tenant")} too thin to draw`;
    const rows = thin.map((frame) => ({ frame, tenant: labels[frame].name, total: total[frame] })).sort((a, b) => b.total - a.total);
    const list = thin.length ? element("details.thin", element("summary", `${title}: ${shareOf(thinCount)}`), table("thin", rows, [
        textColumn("tenant", "tenant", { action: (row) => () => address.go({ zoom: String(row.frame) }) }),
        numberColumn("samples", "total")])) : null;
    if (list) {
        const node = control("thin", element("button.others", pixels(thinCount) > LEAST_NAMED_PX ? title : null), () => {
            list.open = true;
            list.firstChild.focus();
        });
        node.setAttribute("aria-label", title);
        addBox(tipped(node, () => [title, shareOf(thinCount)]), first, 1 - thinCount / total[0], thinCount);
    }

    const graph = element("div.flame");
    boxes.forEach((box) => graph.append(box.node));
    graph.style.height = `${(1 + boxes.reduce((depth, box) => Math.max(depth, box.depth), 0)) * FLAME_ROW_PX}px`;
    graph.onkeydown = (event) => moveInFlame(event, boxes);
    return element("div", list, graph);
}
