# Sourced by the checks. It fetches Python 3.10 and uv from conda-forge, into a cache folder.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."
cache=${XDG_CACHE_HOME:-$HOME/.cache}/ebll_ros/checks

need() {
    command -v "$1" >/dev/null || { echo "This check needs $1. See docs/install.md." >&2 && exit 1; }
}

# conda_env NAME ARGUMENT...: create $cache/NAME, unless an earlier run has.
conda_env() {
    [[ -f $cache/$1.done ]] && return
    need micromamba
    micromamba create --yes --quiet --prefix "$cache/$1" --override-channels -c conda-forge "${@:2}"
    touch "$cache/$1.done"
}

# declared EXTRA...: the requirements in setup.cfg, whatever this machine has installed.
declared() {
    "$cache/tools/bin/python" -B -c 'import sys; sys.path.insert(0, "scripts"); import requirements
print(*requirements.declared(sys.argv[1:]), sep="\n")' "$@"
}

conda_env tools python=3.10 uv
uv=$cache/tools/bin/uv
