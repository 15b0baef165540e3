# shellcheck shell=bash
# What the labs take from Debian's archive. Each piece is cached under a hash of its own recipe.

recipes=$(realpath "$(dirname "${BASH_SOURCE[0]}")")
cache=${VIRTPROF_CACHE:?is the folder for the images}/lab

# Prints the cached folder that `RECIPE FOLDER ARG...` fills, and fills it if that was never done.
# The key is the recipe's text and its arguments, so nothing else makes it run again.
cached() {
    local recipe=$1 folder
    shift
    folder=$cache/${recipe#make_}-$({ declare -f "$recipe" && echo "$@"; } | sha256sum | cut -c1-12)
    mkdir -p "$cache"
    (
        flock 9
        [[ -d $folder ]] && exit
        echo "lab: making ${folder##*/}, once"
        rm -rf "$folder.new"
        mkdir "$folder.new"
        "$recipe" "$folder.new" "$@"
        mv "$folder.new" "$folder"
    ) >&2 9>"$folder.lock"
    echo "$folder"
}

# The archive that this machine's apt uses, for the label Debian or Debian-Security.
mirror() {
    # shellcheck disable=SC2016
    local query=(apt-get indextargets --format '$(REPO_URI)' "Label: $1")
    [[ -n $("${query[@]}") ]] || apt-get -qq update >&2 || true
    "${query[@]}" | sed -n 1p | grep . ||
        { echo "lab: apt has no source labelled $1; the lab is made on Debian 12" >&2 && return 1; }
}

# bootstrap SUITE FOLDER OPTION...: mmdebstrap, reaching the archive as this machine's apt does.
bootstrap() {
    local suite=$1 folder=$2 main security settings
    shift 2
    main=$(mirror Debian)
    security=$(mirror Debian-Security)
    settings=$(apt-config dump Acquire::Check-Valid-Until Acquire::Check-Date Acquire::http)
    mmdebstrap --quiet --aptopt="Acquire::Retries \"5\"; ${settings//$'\n'/ }" \
        --dpkgopt=force-unsafe-io --dpkgopt='path-exclude=/usr/share/doc/*' \
        --dpkgopt='path-exclude=/usr/share/locale/*' "$@" "$suite" "$folder" \
        "deb $main $suite main" "deb $security $suite-security main"
}

make_root() {
    bootstrap bookworm "$1" --variant=apt --include="${*:2}"
}

make_unpacked() {
    bootstrap "$2" "$1" --variant=extract --include="$3"
}

# An installed Debian 12, not yet configured.
debian_root() {
    local packages
    read -ra packages <<<"$(grep -v '^#' "$recipes/root-packages.txt" | tr '\n' ' ')"
    cached make_root "${packages[@]}"
}

# unpacked SUITE PACKAGE: the files of a package and of all that it depends on.
unpacked() {
    cached make_unpacked "$@"
}
