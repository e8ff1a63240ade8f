#!/bin/sh
# Sets up .venv beside this file, compiles the core, and trains the Hopper or runs the tests:
#   ./run.sh train [flags of `lzero-ma train`]
#   ./run.sh test [flags of pytest]
set -eu
cd "$(dirname "$0")"

case "${1:-}" in
  train) package="." ;;
  test) package=".[dev]" ;;
  *) echo "usage: $0 train|test [flags]" >&2; exit 2 ;;
esac
command=$1
shift

# Packages are installed uncompiled, so Python must be free to cache what it imports.
unset PYTHONDONTWRITEBYTECODE
python=${PYTHON:-python3}
if [ ! -x .venv/bin/pip ]; then
  "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' ||
    { echo "lzero-ma needs Python 3.11 or newer; PYTHON=... chooses another." >&2; exit 1; }
  "$python" -m venv .venv
fi

# Installs again only when something that the installation depends on has changed.
inputs=$(cat pyproject.toml setup.py ctree/_core.pyx ctree/src/*.?pp ctree/src/*/* | cksum)
if [ "$(cat ".venv/installed-$command" 2>/dev/null)" != "$inputs $PWD" ] ||
  ! .venv/bin/python -c 'import lzero_ma.ctree' 2>/dev/null; then
  # Where this version has no wheel, the next command takes one that does.
  .venv/bin/pip install --quiet --no-compile torch==2.13.0 || true
  .venv/bin/pip install --quiet --no-compile --editable "$package"
  .venv/bin/pip install --quiet --no-compile 'gymnasium[box2d]' ||
    echo "Box2D cannot be installed here, so the Lander and BipedalWalker will not run." >&2
  echo "$inputs $PWD" > ".venv/installed-$command"
fi

if [ "$command" = train ]; then
  exec .venv/bin/python zoo/multiagent_mujoco/config/hopper_sez_ma_config.py "$@"
fi
exec .venv/bin/python -m pytest --numprocesses auto --maxprocesses 4 --dist loadgroup "$@"
