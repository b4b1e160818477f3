#!/bin/sh
# Helm 4 runs this on install and update. It gives the plugin a virtual environment, and adds `helm postrender`.
set -eu
cd "$(dirname "$0")/.."

# The plugin's folder, as one word for the user's shell.
folder="'$(printf '%s\n' "$PWD" | sed "s/'/'\\\\''/g")'"

# Helm keeps a plugin whose hook failed, and can't update one that came from an archive.
fail() {
  printf 'postrender: %s\n' "$1" "once that is mended, run: sh $folder/scripts/install-plugin.sh" >&2
  exit 1
}

python=${POSTRENDER_PYTHON:-python3}
command -v "$python" >/dev/null ||
  fail "Python 3.10 or newer is needed, and $python was not found. Install it, or set POSTRENDER_PYTHON."
"$python" -I -c 'import sys; sys.exit(sys.version_info < (3, 10))' ||
  fail "Python 3.10 or newer is needed, and $python is $("$python" -V 2>&1). Set POSTRENDER_PYTHON to a newer one."

# An update keeps a working environment, so that a failed download leaves the old version usable.
.plugin-venv/bin/python -I -m pip --version >/dev/null 2>&1 || "$python" -I -m venv --clear .plugin-venv ||
  fail "$python could not make a virtual environment. On Debian and Ubuntu, install python3-venv."
# setuptools would pack whatever an earlier build left here.
rm -rf build
.plugin-venv/bin/python -I -m pip install --quiet --disable-pip-version-check . || fail "pip could not install it."
rm -rf build

# Makefiles include it from the top of the plugin's folder.
cp postrender/postrender.mk postrender.mk

# A plugin has one type, so `helm postrender` is a second plugin beside this one. Helm forbids it the same name.
command_plugin=$(dirname "$PWD")/postrender-cli
rm -rf "$command_plugin"
mkdir "$command_plugin"
ln -s "$PWD/.plugin-venv" "$command_plugin/venv"
cat >"$command_plugin/plugin.yaml" <<YAML
apiVersion: v1
name: postrender-cli
$(grep '^version:' plugin.yaml)
type: cli/v1
runtime: subprocess
config:
  usage: postrender
  shortHelp: upgrade, roll back, plan and verify a release through postrender
runtimeConfig:
  platformCommand:
    - command: \${HELM_PLUGIN_DIR}/venv/bin/python
      args: [-I, -m, postrender]
YAML

echo 'postrender: installed; try: helm postrender --help'
