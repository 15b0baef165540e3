# Turns the --help of one of virtprof's commands into a man page.

function roff(text) {
    gsub(/\\/, "\\e", text)
    gsub(/-/, "\\-", text)
    gsub(/'/, "\\(aq", text)
    return "\\&" text
}

# A line of a list is a term, two spaces or more, and its meaning.
function item(line,    term, meaning) {
    sub(/^ +/, "", line)
    term = meaning = line
    sub(/  .*/, "", term)
    meaning = substr(meaning, length(term) + 1)
    sub(/^ +/, "", meaning)
    if (section ~ /^Commands/)
        printf ".TP\n.BR virtprof\\-%s (1)\n%s\n", term, roff(meaning)
    else
        printf ".TP\n\\fB%s\\fR\n%s\n", roff(term), roff(meaning)
}

function begin_page(summary) {
    sub(/\.$/, "", summary)
    printf ".TH %s 1 \"\" \"%s\" \"virtprof\"\n", toupper(page), version
    printf ".SH NAME\n%s \\- %s\n", page, roff(tolower(substr(summary, 1, 1)) substr(summary, 2))
    printf ".SH SYNOPSIS\n%s\n.SH DESCRIPTION\n", roff(usage)
    section = "Description"
}

NR == 2 { usage = substr($0, 3) }
NR <= 3 { next }
NR == 4 { begin_page($0) }

is_nested && !/^      / { print ".RE"; is_nested = 0 }
!NF { next }

/^[A-Z].*:$/ {
    section = $0 ~ /^Commands/ ? "Commands" : substr($0, 1, length($0) - 1)
    print ".SH " toupper(section)
    next
}

section == "Description" { print roff($0); next }
section ~ /^Example/ { print ".EX\n" roff(substr($0, 3)) "\n.EE"; next }

/^      / && !is_nested { print ".RS"; is_nested = 1 }
{ item($0) }
