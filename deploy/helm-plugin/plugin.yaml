# A Helm 4 post-renderer that runs the hooktrim on PATH:
#   helm upgrade ... --post-renderer hooktrim --post-renderer-args=--image=IMAGE
apiVersion: v1
type: postrenderer/v1
name: hooktrim
version: 0.3.0
runtime: subprocess
runtimeConfig:
  platformCommand:
    - command: hooktrim
      args: [wrap]
