# shellcheck shell=bash
# Bash completion for virtprof. The words come from the program's own --help.

# Prints the values that the help on standard input lists for an option: those under it, or those
# in its "a|b".
_virtprof_values() {
    awk -v option="$1=" '
        under && /^      / { print $1; next }
        { under = 0 }
        index($1, option) == 1 {
            under = 1
            values = substr($1, length(option) + 1)
            if (gsub(/\|/, "\n", values)) print values
        }'
}

_virtprof_words() {
    local help=$1 option=$2 word=$3
    if [[ $option == --* ]] && grep -q -- " $option=" <<<"$help"; then
        _virtprof_values "$option" <<<"$help"
    elif [[ $word == -* ]]; then
        grep -oP '^  (-\w, )?\K--[\w-]+' <<<"$help"
    elif ((COMP_CWORD == 1)) || [[ $option == help ]]; then
        awk '/^Commands/ { on = 1; next } !NF { on = 0 } on { print $1 }' <<<"$help"
    fi
}

_virtprof() {
    local word=${COMP_WORDS[COMP_CWORD]} option=${COMP_WORDS[COMP_CWORD - 1]} command=() help
    # Bash makes the = of --view=steal a word of its own.
    if [[ $word == = ]]; then
        word=''
    elif [[ $option == = ]]; then
        option=${COMP_WORDS[COMP_CWORD - 2]}
    fi
    # What follows -- is another program's.
    [[ " ${COMP_WORDS[*]:0:COMP_CWORD} " != *' -- '* ]] || return 0
    if ((COMP_CWORD > 1)) && [[ ${COMP_WORDS[1]} != -* ]]; then
        command=("${COMP_WORDS[1]}")
    fi
    help=$("$1" "${command[@]}" --help 2>/dev/null) || return 0
    mapfile -t COMPREPLY < <(compgen -W "$(_virtprof_words "$help" "$option" "$word")" -- "$word")
}

# With nothing to offer, file names are completed.
complete -o default -F _virtprof virtprof
