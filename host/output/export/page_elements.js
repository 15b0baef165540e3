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

/** @param {HTMLElement} node @param {string} title */
function titled(node, title) {
    node.title = plain(title);
    return node;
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
        return scaled(value, 1000, ["ns", "us", "ms", "s"]);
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

/** The last row of a chart whose second column is time. @param {string[]} times */
function axisRow(times) {
    return element("tr", element("td"),
        element("td.wide", element("div.axis.faint", ...times.map((time) => element("span", time)))));
}

/** @param {string[]} classes */
function legend(classes) {
    return element("p.legend", ...classes.map((name) => element("span", element(`i.${name}`), name)));
}

/**
 * Draws the first few items, with a button for more.
 * @template T
 * @param {T[]} items @param {number} count @param {(items: T[]) => Node} draw
 */
function firstFew(items, count, draw) {
    const box = element("div", draw(items.slice(0, count)));
    if (items.length > count) {
        const button = element("button", `Show more (${items.length - count} left)`);
        button.onclick = () => box.replaceWith(firstFew(items, 4 * count, draw));
        box.append(element("p", button));
    }
    return box;
}

/**
 * @typedef {{heading: string, text: (row: Object) => string, isNumber?: boolean}} Column
 * @param {Object[]} rows @param {Column[]} columns @param {number} [count] Of the rows that show at first.
 */
function table(rows, columns, count = 12) {
    const cell = (tag, column, text) => titled(element(column.isNumber ? `${tag}.number` : tag, text), text);
    return firstFew(rows, count, (shown) => element("table.plain",
        element("tr", ...columns.map((column) => cell("th", column, column.heading))),
        ...shown.map((row) => element("tr", ...columns.map((column) => cell("td", column, column.text(row)))))));
}

/** Every column but the keys. @param {Object[]} rows */
function wholeTable(rows) {
    const names = Object.keys(rows[0]).filter((name) => !name.endsWith("_key"));
    return table(rows, names.map((name) => ({
        heading: name.replace(/_(ns|fraction)$/, "").replaceAll("_", " "),
        text: (row) => spell(name === "count" ? row.what ?? name : name, row[name]),
        isNumber: rows.some((row) => typeof row[name] === "number"),
    })));
}

/** The recording's times, by the wall clock where that is known. */
class Clock {
    /** @param {number} [started_ns] @param {string} zoneOffset As in "+01:00". */
    constructor(started_ns, zoneOffset) {
        this.origin_ms = started_ns / 1e6 - Date.parse(`1970-01-01T00:00:00${zoneOffset}`);
        this.isKnown = !isNaN(new Date(this.origin_ms));
    }

    /** @param {number} time_ns */
    dateAndTime(time_ns) {
        return new Date(this.origin_ms + time_ns / 1e6).toJSON()?.slice(0, -1).replace("T", " ") ?? "";
    }

    /** @param {number} time_ns @param {boolean} isExact To the millisecond. */
    spell(time_ns, isExact) {
        if (!this.isKnown)
            return `${(time_ns / 1e9).toFixed(isExact ? 3 : 1)} s`;
        return this.dateAndTime(time_ns).slice(11, isExact ? undefined : 19);
    }

    /**
     * The times that cut a window into equal parts.
     * @param {number} start_ns @param {number} duration_ns @param {number} parts
     */
    ticks(start_ns, duration_ns, parts) {
        return Array.from({ length: parts + 1 }, (_, i) => this.spell(start_ns + duration_ns * i / parts, duration_ns < 1e10));
    }
}
