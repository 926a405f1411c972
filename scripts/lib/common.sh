# shellcheck shell=bash
# What the scripts share. FASTNET_BUILD_DIR names a build folder other than build/.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
build=$(realpath -m "${FASTNET_BUILD_DIR:-$root/build}")

say() { echo "${0##*/}: $*" >&2; }
die() {
  say "$@"
  exit 1
}
have() { command -v "$1" >/dev/null; }

# Prints a variable of the build's CMake cache, or nothing.
cached() {
  [[ ! -f $build/CMakeCache.txt ]] || sed -n "s/^$1:[A-Z]*=//p" "$build/CMakeCache.txt"
}

# Installs those of the Debian packages that are missing. Without the right to, says how.
install_packages() {
  if ! have apt-get; then
    say "there is no apt-get, so make sure that you have your system's equivalents of: $*"
    return
  fi
  local package missing=() as_root=() installed
  installed=$(dpkg-query -W -f '${db:Status-Status} ${Package}\n' "$@" 2>/dev/null || true)
  for package in "$@"; do
    grep -qxF "installed $package" <<<"$installed" || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  if ((EUID != 0)); then
    as_root=(sudo)
    # Ask for a password only if someone is there to type it.
    if ! have sudo || ! { sudo -n true 2>/dev/null || { [[ -t 0 ]] && sudo -v; }; }; then
      die "packages are missing; as root, run: apt-get update && apt-get install ${missing[*]}"
    fi
  fi
  say "installing ${missing[*]}"
  "${as_root[@]}" apt-get update -qq >&2 || say "the package lists could not all be updated"
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}" >&2
}

# Makes build/venv hold the Python packages of a list in scripts/, and puts it on PATH.
use_python_packages() {
  [[ -x $build/venv/bin/pip ]] || python3 -m venv "$build/venv" 2>/dev/null || {
    install_packages python3-venv
    python3 -m venv --clear "$build/venv"
  }
  "$build/venv/bin/pip" install -q --disable-pip-version-check -r "$root/scripts/$1"
  PATH=$build/venv/bin:$PATH
}
