# For Helm 4 only. In Helm 3's plugin folder, this file stops all of its plugins from loading.
apiVersion: v1
name: postrender
version: 0.4.0
type: postrenderer/v1
runtime: subprocess
runtimeConfig:
  platformCommand:
    # -I keeps the user's working folder and PYTHONPATH from shadowing any module.
    - command: ${HELM_PLUGIN_DIR}/.plugin-venv/bin/python
      args: [-I, -m, postrender]
  # Helm expands no variables in a hook's arguments, so a shell does.
  platformHooks:
    install:
      - command: sh
        args: [-c, 'sh "$HELM_PLUGIN_DIR/scripts/install-plugin.sh"']
    update:
      - command: sh
        args: [-c, 'sh "$HELM_PLUGIN_DIR/scripts/install-plugin.sh"']
    # Helm has removed this plugin's files by then. The install hook made the other plugin, for `helm postrender`.
    delete:
      - command: sh
        args: [-c, 'rm -rf "$(dirname "$HELM_PLUGIN_DIR")/postrender-cli"']
