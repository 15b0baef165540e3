"use strict";

// Names are the tenants' own, so they enter the page only as text, with what is invisible spelled out.
/** @param {string} text */
function plain(text) {
    return text.replace(/[\p{Cc}\p{Cf}]/gu, (c) => {
        const code = c.codePointAt(0);
        return code < 0x80 ? `\\x${code.toString(16).padStart(2, "0")}` : `\\u${code.toString(16).padStart(4, "0")}`;
    });
}

/**
 * @param {string} tag A name, then any classes: "td.number".
 * @param {...(Node|string|null)} children
 */
function element(tag, ...children) {
    const [name, ...classes] = tag.split(".");
    const node = document.createElement(name);
    node.className = classes.join(" ");
    for (const child of children)
        if (child !== null)
            node.append(typeof child === "string" ? plain(child) : child);
    return node;
}

/** @param {string} id */
function byId(id) {
    return document.getElementById(id);
}

/**
 * @param {string} id The same in each drawing, so that the focus can return to it.
 * @param {HTMLElement} node @param {() => void} action
 */
function control(id, node, action) {
    node.dataset.id = id;
    node.onclick = action;
    return node;
}

/** Keeps the keyboard's place, or else its section, while DRAW replaces nodes. @param {() => void} draw */
function keepingFocus(draw) {
    const focused = document.activeElement, section = focused.closest("section") ?? byId("findings");
    draw();
    if (focused.isConnected)
        return;
    const successor = [...section.querySelectorAll("[data-id]")].find((node) => node.dataset.id === focused.dataset.id);
    (successor ?? section).focus({ preventScroll: true });
}

/** @param {string} id Of a section. */
function reveal(id) {
    byId(id).focus({ preventScroll: true });
    byId(id).scrollIntoView();
}

const tips = new WeakMap();

/**
 * Gives a node lines to show beside the pointer, or beside itself when it has the focus.
 * @param {HTMLElement} node @param {(x: number) => string[]} linesAt
 */
function tipped(node, linesAt) {
    tips.set(node, linesAt);
    return node;
}

/** @param {?Element} node @param {number} [x] @param {number} [y] */
function showTip(node, x, y) {
    while (node && !tips.has(node))
        node = node.parentElement;
    const tip = byId("tip"), page = document.documentElement;
    tip.hidden = !node;
    if (!node)
        return;
    tip.replaceChildren(...tips.get(node)(x).filter(Boolean).map((line) => element("div", line)));
    tip.style.left = `${Math.max(Math.min(x + 12, page.clientWidth - tip.offsetWidth - 4), 0)}px`;
    tip.style.top = `${y + 16 + tip.offsetHeight > page.clientHeight ? y - tip.offsetHeight - 24 : y + 16}px`;
}

document.addEventListener("pointermove", (event) => showTip(event.target, event.clientX, event.clientY));
document.addEventListener("keyup", (event) => {
    const { left, bottom } = event.target.getBoundingClientRect();
    showTip(event.key === "Escape" ? null : event.target, left, bottom - 12);
});
document.addEventListener("wheel", () => showTip(null), { passive: true });
document.documentElement.addEventListener("pointerleave", () => showTip(null));

/** @param {number} count @param {string} noun */
function counted(count, noun) {
    return `${count} ${noun}${count === 1 ? "" : "s"}`;
}

/** @param {number} fraction */
function percent(fraction) {
    return `${(100 * fraction).toFixed(1)}%`;
}

/** @param {number} value @param {number} step @param {string[]} units */
function scaled(value, step, units) {
    let unit = 0;
    for (; value >= 999.5 && unit < units.length - 1; unit++)
        value /= step;
    return `${unit && value < 100 ? value.toPrecision(3) : Math.round(value)} ${units[unit]}`;
}

// A column's name gives its unit.
/** @param {string} column @param {*} value */
function spell(column, value) {
    if (value === null)
        return "-";
    if (typeof value !== "number")
        return String(value);
    if (column.endsWith("_ns"))
        return value === 0 ? "0" : scaled(value, 1000, ["ns", "us", "ms", "s"]);
    if (column.endsWith("bytes"))
        return scaled(value, 1024, ["B", "KiB", "MiB", "GiB", "TiB"]);
    if (column.endsWith("_fraction"))
        return percent(value);
    return Number.isInteger(value) ? String(value) : value.toFixed(2);
}

/**
 * Keeps the order of the rows.
 * @param {Object[]} rows @param {(row: Object) => *} keyOf @returns {Map<*, Object[]>}
 */
function groupBy(rows, keyOf) {
    const groups = new Map();
    for (const row of rows) {
        const key = keyOf(row);
        if (!groups.has(key))
            groups.set(key, []);
        groups.get(key).push(row);
    }
    return groups;
}

/** Figures summed by key. */
class Sums extends Map {
    add(key, figure) {
        this.set(key, this.of(key) + figure);
    }

    of(key) {
        return this.get(key) ?? 0;
    }

    /** The keys, largest first. */
    ranked() {
        return [...this].sort((a, b) => b[1] - a[1]).map(([key]) => key);
    }
}

/** @param {string[]} classes */
function legend(classes) {
    return element("p.legend", ...classes.map((name) => element("span", element(`i.${name}`), name)));
}

const expansions = new Map();

/**
 * Draws the first few items, with a button for more.
 * @template T
 * @param {string} id @param {T[]} items @param {number} count @param {(items: T[]) => Node} draw
 */
function firstFew(id, items, count, draw) {
    count = expansions.get(id) ?? count;
    const box = element("div", draw(items.slice(0, count)));
    if (items.length > count)
        box.append(element("p", control(`more ${id}`, element("button.more", `Show more (${items.length - count} left)`), () => {
            expansions.set(id, 4 * count);
            keepingFocus(() => box.replaceWith(firstFew(id, items, count, draw)));
        })));
    return box;
}

/** The recording's times, by the wall clock where that is known. */
class Clock {
    /** @param {number} [started_ns] @param {{end_ns: number, zone_offset: string}[]} steps With offsets as in "+01:00". */
    constructor(started_ns, steps) {
        Object.assign(this, { started_ns, steps });
        this.isKnown = steps.length > 0 && this.dateAndTime(0) !== "";
        this.showsDates = steps.at(-1)?.end_ns - steps[0]?.start_ns > 12 * 3600e9;
    }

    /** @param {number} time_ns */
    zoneOffset(time_ns) {
        return (this.steps.find((each) => each.end_ns > time_ns) ?? this.steps.at(-1)).zone_offset;
    }

    /** @param {number} time_ns */
    dateAndTime(time_ns) {
        const offset_ms = -Date.parse(`1970-01-01T00:00:00${this.zoneOffset(time_ns)}`);
        return new Date(this.started_ns / 1e6 + time_ns / 1e6 + offset_ms).toJSON()?.slice(0, -1).replace("T", " ") ?? "";
    }

    /** @param {number} time_ns @param {boolean} [isExact] To the millisecond. */
    spell(time_ns, isExact) {
        if (!this.isKnown)
            return `${(time_ns / 1e9).toFixed(isExact ? 3 : 1)} s`;
        return this.dateAndTime(time_ns).slice(this.showsDates ? 0 : 11, isExact ? undefined : 19);
    }

    /** As --from and --to take it, on any day and in any zone. @param {number} time_ns */
    option(time_ns) {
        return this.dateAndTime(time_ns).replace(" ", "T").replace(".000", "") + this.zoneOffset(time_ns);
    }

    /** @param {{start_ns: number, end_ns: number}} span */
    spellSpan({ start_ns, end_ns }) {
        const isExact = end_ns - start_ns < 0.9e9;
        return `${this.spell(start_ns, isExact)} to ${this.spell(end_ns, isExact)}`;
    }
}
