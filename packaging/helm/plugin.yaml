# For Helm 4: helm plugin install /usr/share/hookgate/helm
apiVersion: v1
type: postrenderer/v1
name: hookgate
version: 0.2.0
runtime: subprocess
runtimeConfig:
  platformCommand:
    - command: ${HELM_PLUGIN_DIR}/post-render
