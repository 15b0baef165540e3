
// All that the reader has chosen is in the address, and the page is drawn from there. So a link,
// Back and a reload show the same as the clicks did.
const address = {
    /** @type {(changed?: string[]) => void} Without names, anything may have changed. */
    onChange: null,
    lastEdited: null,

    /** @param {string} name */
    get(name) {
        return new URLSearchParams(location.hash.slice(1)).get(name) ?? "";
    },

    /** @param {Object<string, string>} changes An empty value is removed. @param {boolean} isNewEntry */
    write(changes, isNewEntry) {
        const values = new URLSearchParams(location.hash.slice(1)), before = String(values);
        for (const [name, value] of Object.entries(changes))
            value === "" ? values.delete(name) : values.set(name, value);
        if (String(values) !== before)
            history[isNewEntry ? "pushState" : "replaceState"](null, "", `#${values}`);
    },

    /** @param {Object<string, string>} changes @param {HTMLElement} [field] A run of edits in it is one step for Back. */
    go(changes, field) {
        this.write(changes, !field || field !== this.lastEdited);
        this.lastEdited = field;
        this.onChange(Object.keys(changes));
    },
};

window.addEventListener("popstate", () => {
    address.lastEdited = null;
    address.onChange();
});
