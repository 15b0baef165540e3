# shellcheck shell=bash
# The steps of ./dev, run from the top of the checkout.
# shellcheck disable=SC2119,SC2120 # The arguments of lint and unit come from ./dev.

export VIRTPROF_CACHE=${VIRTPROF_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/virtprof}
export CCACHE_BASEDIR=$PWD CCACHE_NOHASHDIR=1
python=/usr/bin/python3 # Debian's, which sees Debian's pytest

as_root() {
    if ((EUID == 0)); then
        "$@"
    else
        sudo --preserve-env=VIRTPROF_CACHE,VIRTPROF_LAB,EVERYWHERE,CI "$@"
    fi
}

# Installs what is missing from these groups of tools/packages.txt.
need() {
    local group package missing=() packages
    for group in "$@"; do
        read -ra packages <<<"$(sed -n "s/^$group //p" tools/packages.txt | tr '\n' ' ')"
        local installed
        installed=$(dpkg-query -W -f '${db:Status-Status} ${Package}\n' "${packages[@]}" 2>/dev/null || true)
        for package in "${packages[@]}"; do
            grep -qxF "installed $package" <<<"$installed" || missing+=("$package")
        done
    done
    ((${#missing[@]})) || return 0
    echo "Installing ${missing[*]}"
    local apt=(apt-get -qq -o DPkg::Lock::Timeout=300 -o Acquire::Retries=3)
    # A source that has nothing to do with us may be unreachable.
    as_root "${apt[@]}" update || true
    as_root env DEBIAN_FRONTEND=noninteractive "${apt[@]}" install -y --no-install-recommends \
        "${missing[@]}" >/dev/null
}

configure() {
    local folder=$1
    shift
    [[ -e $folder/build.ninja && $(cat "$folder/options" 2>/dev/null) == "$* ${CI:-}" ]] && return
    cmake -S . -B "$folder" -G Ninja --log-level=WARNING -DCMAKE_C_COMPILER_LAUNCHER=ccache \
        -DLIBPERF_DIR="$VIRTPROF_CACHE/libperf" -DVIRTPROF_WERROR="${CI:-OFF}" "$@" >/dev/null
    echo "$* ${CI:-}" >"$folder/options"
}

compile() {
    nice ninja --quiet -j "$(nproc)" -C "$@" 2>&1 | sed '/^-- /d; /^ninja: no work/d'
}

build() {
    need build
    configure build -DVIRTPROF_TESTS=ON
    compile build virtprof guest-helper
}

build_workloads() {
    need build test
    configure build -DVIRTPROF_TESTS=ON
    compile build
}

configure_checks() {
    need build unit
    configure build/checks -DVIRTPROF_SANITIZE=ON -DCMAKE_C_COMPILER=clang \
        -DCMAKE_BUILD_TYPE=Debug -DCMAKE_C_FLAGS_DEBUG="-O1 -gline-tables-only"
}

# The files named, or all that git knows of.
files_or_all() {
    if (($#)); then
        printf '%s\n' "$@"
    else
        git ls-files --cached --others --exclude-standard
    fi
}

format() {
    need lint
    files_or_all "$@" | { grep -E '\.[ch]$' || true; } | xargs -r clang-format -i
    files_or_all "$@" | { grep -E '\.py$' || true; } | xargs -r black -q -l 100
}

lint() {
    need lint
    build_workloads
    configure_checks
    files_or_all "$@" | nice "$python" tools/lint.py
}

unit() {
    configure_checks
    compile build/checks "${@:-checks}"
    "$python" tools/checks.py "$@"
}

fuzz() {
    configure_checks
    compile build/checks "$1"
    "$python" tools/checks.py --seconds "$2" "$1"
}

run_pytest() {
    as_root "$python" -B -m pytest "$@"
}

lab() {
    need lab
    if [[ ${1:-} == intel ]]; then
        need intel-lab
        as_root vm-images/intel-lab "${@:2}"
    elif [[ ${1:-} == wide || ${1:-} == bare ]]; then
        as_root "vm-images/$1-lab" "${@:2}"
    else
        as_root vm-images/lab "$@"
    fi
}

demo() {
    build_workloads
    as_root "$python" -B tests/demo.py "$@"
}

bench() {
    need bench
    build_workloads
    as_root env PYTHONPATH=tests "$python" -B -m bench "$@"
}

package() {
    need package
    build
    compile build man-pages
    (cd build && umask 022 && cpack >package.log) || { cat build/package.log && false; }
    ls build/*.deb
}

# What measures no time can share the machine. `meanwhile` starts one such step, and `rejoin` gives
# its output and its status. A failure elsewhere waits for it too, so that nothing is left running.
meanwhile() {
    "$@" >build/meanwhile.log 2>&1 &
    trap wait EXIT
}

rejoin() {
    local status=0
    wait $! || status=$?
    cat build/meanwhile.log
    return "$status"
}

make_lab_images() {
    lab image >/dev/null
    lab --variant linux-6.12 image >/dev/null
}

# The Intel lab keeps a clock of its own, which other work does not disturb.
make_lab_images_and_test_intel() {
    make_lab_images
    run_pytest tests/lab/test_intel.py
}

# No step may stand before && or ||, where bash would go on after a failure inside it.
test_tier() {
    case $1 in
    quick)
        lint
        unit
        run_pytest -m 'not (slow or lab or extended)'
        ;;
    default)
        need build lint unit test lab package
        build_workloads
        meanwhile make_lab_images
        lint
        unit
        rejoin
        run_pytest -m 'not extended'
        ;;
    all)
        need build lint unit test lab package intel-lab
        build_workloads
        meanwhile make_lab_images_and_test_intel
        lint
        unit
        run_pytest tests/cli
        rejoin
        run_pytest --ignore tests/lab/test_intel.py tests/live tests/lab
        ;;
    *) usage >&2 && exit 2 ;;
    esac
}
