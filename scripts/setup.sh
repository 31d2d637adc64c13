# Shared by the other scripts: the virtual environment, and the programs that come from Debian.
root="$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)"
venv="$root/.venv"

say() { printf '%s\n' "$*" >&2; }
have() { command -v "$1" >/dev/null 2>&1; }
have_postgres() { have initdb || compgen -G '/usr/lib/postgresql/*/bin/initdb' >/dev/null; }
have_chromium() { have chromium || have chromium-browser || have google-chrome; }

# One of version 6.2 or newer, anywhere on the path.
have_redis() {
  local program
  while read -r program; do
    if [[ "$("$program" --version </dev/null 2>/dev/null)" =~ v=([0-9]+)\.([0-9]+) ]]; then
      ((BASH_REMATCH[1] * 100 + BASH_REMATCH[2] >= 602)) && return
    fi
  done < <(type -aP redis-server valkey-server)
  return 1
}
have_any_redis() { have redis-server || have valkey-server; }

find_python() {
  local candidate
  for candidate in "${PYTHON:-python3}" python3.11 python3.12 python3.13 python3.14 python; do
    if have "$candidate" && "$candidate" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
      echo "$candidate"
      return
    fi
  done
  say "Mulligan needs Python 3.11 or newer. Install it, or name it in PYTHON."
  return 1
}

# Fails quietly where it would have to ask: without root, or without apt.
apt_install() {
  [ "$(id -u)" = 0 ] && have apt-get || return 1
  say "Installing $* ..."
  local log
  log="$(mktemp)"
  # `update` fails if any one source does, so only `install` decides.
  apt-get update -qq >"$log" 2>&1 || true
  if ! DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@" >>"$log" 2>&1; then
    tail -n 5 "$log" >&2
    rm -f "$log"
    return 1
  fi
  rm -f "$log"
}

pip_install() { "$venv/bin/python" -m pip install --quiet --disable-pip-version-check "$@"; }

# Installs requirements/$1.txt and Mulligan itself, unless that has been done since they last changed.
prepare_venv() {
  local python stamp="$venv/.installed-$1" wanted
  if ! "$venv/bin/python" -m pip --version >/dev/null 2>&1; then
    python="$(find_python)"
    "$python" -c 'import ensurepip' 2>/dev/null || apt_install python3-venv || true
    "$python" -m venv --clear "$venv"
  fi
  wanted="$root $(cat "$root/requirements/$1.txt" "$root/pyproject.toml" | cksum)"
  if [ "$(cat "$stamp" 2>/dev/null)" != "$wanted" ]; then
    say "Installing Python packages into .venv ..."
    # In two halves side by side. The list is complete, so nothing has to be resolved.
    local halves=() half
    for half in 0 1; do
      awk -v half="$half" '/^[a-z]/ && NR % 2 == half' "$root/requirements/$1.txt" >"$venv/half-$half.txt"
      pip_install --no-compile --no-deps -r "$venv/half-$half.txt" &
      halves+=($!)
    done
    for half in "${halves[@]}"; do wait "$half"; done
    pip_install --no-deps --no-build-isolation --editable "$root"
    echo "$wanted" >"$stamp"
  fi
}

# Leaves in `missing` the packages that could not be installed.
prepare_checks() {
  prepare_venv test &
  local installing=$!
  missing=()
  have_any_redis || missing+=(redis-server) # one that is too old is left alone, and the embedded Valkey stands in
  have_postgres || missing+=(postgresql)
  have_chromium || missing+=(chromium)
  have bwrap || missing+=(bubblewrap)
  have git || missing+=(git)
  have curl || missing+=(curl)
  have openssl || missing+=(openssl)
  if [ ${#missing[@]} -gt 0 ] && apt_install "${missing[@]}"; then
    missing=()
  fi
  wait "$installing"

  export PATH="$venv/bin:$PATH"
  unset PYTHONDONTWRITEBYTECODE # the tests start hundreds of processes
}
