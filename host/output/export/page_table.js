
/**
 * A column sorts by `value`, and shows `text`. With an `action`, its cells are buttons.
 * @typedef {{heading: string, value: (row: Object) => *, text: (row: Object) => string, isNumber?: boolean,
 *            action?: (row: Object) => ?(() => void), tip?: (row: Object) => string, isMinor?: boolean}} Column
 */

const COLLATOR = new Intl.Collator("en", { numeric: true });
const LONG_TEXT = 18; // characters, from which a cell may be cut short

/** @param {string} heading @param {string} name @param {Object} [more] @returns {Column} */
function textColumn(heading, name, more) {
    return { heading, value: (row) => row[name], text: (row) => spell(name, row[name]), ...more };
}

/** @param {string} heading @param {string} name @param {(value: number) => string} [text] @param {Object} [more] */
function numberColumn(heading, name, text = (value) => spell(name, value), more = {}) {
    return textColumn(heading, name, { text: (row) => row[name] === null ? "-" : text(row[name]), isNumber: true, ...more });
}

/** As a percentage of one CPU. @param {string} heading @param {string} name @param {number} duration_ns @param {Object} [more] */
function loadColumn(heading, name, duration_ns, more) {
    return numberColumn(heading, name, (time_ns) => percent(time_ns / duration_ns),
        { tip: (row) => spell(name, row[name]), ...more });
}

/** Unknown values come last either way. @param {Object[]} rows @param {Column} column @param {boolean} descends */
function sortRows(rows, column, descends) {
    const compare = column.isNumber ? (a, b) => a - b : COLLATOR.compare;
    return rows.map((row) => [column.value(row), row])
        .sort(([a], [b]) => (a === null) - (b === null) || (descends ? compare(b, a) : compare(a, b)))
        .map(([, row]) => row);
}

/** @param {string} tag @param {Column} column @param {Node|string} content */
function tableCell(tag, column, content) {
    return element(`${tag}${column.isNumber ? ".number" : ""}${column.isMinor ? ".minor" : ""}`, content);
}

/**
 * A click on a heading sorts by it, and another turns the order around.
 * @param {string} id @param {Object[]} rows @param {Column[]} columns @param {number} [count] Of the rows that show at first.
 */
function table(id, rows, columns, count = 12) {
    const order = address.get(`sort-${id}`), descends = order.startsWith("-");
    const sorted = columns.find((column) => column.heading === order.slice(descends ? 1 : 0));
    const heading = (column) => {
        const willDescend = column === sorted ? !descends : column.isNumber;
        const cell = tableCell("th", column, control(`sort ${id} ${column.heading}`, element("button", column.heading), () => {
            address.write({ [`sort-${id}`]: (willDescend ? "-" : "") + column.heading }, false);
            keepingFocus(() => box.replaceWith(table(id, rows, columns, count)));
        }));
        if (column === sorted)
            cell.setAttribute("aria-sort", descends ? "descending" : "ascending");
        return cell;
    };
    const cell = (row, column) => {
        const text = column.text(row), action = column.action?.(row);
        const node = tableCell("td", column, action
            ? control(`${id} ${column.heading} ${row.tenant_key} ${column.isNumber ? "" : text}`, element("button.link", text), action)
            : text);
        return text.length > LONG_TEXT || column.tip ? tipped(node, () => [text, column.tip?.(row)]) : node;
    };
    const box = element("div.scrolls", firstFew(id, sorted ? sortRows(rows, sorted, descends) : rows, count,
        (shown) => element("table.plain", element("tr", ...columns.map(heading)),
            ...shown.map((row) => element("tr", ...columns.map((column) => cell(row, column)))))));
    return box;
}

/** Every column but the keys. @param {string} id @param {Object[]} rows */
function wholeTable(id, rows) {
    const names = Object.keys(rows[0]).filter((name) => !name.endsWith("_key"));
    return table(id, rows, names.map((name) => textColumn(name.replace(/_(ns|fraction)$/, "").replaceAll("_", " "), name, {
        text: (row) => spell(name === "count" ? row.what ?? name : name, row[name]),
        isNumber: rows.some((row) => typeof row[name] === "number"),
    })));
}
