apiVersion: v2
name: labeler
description: A webhook's chart that embeds the hooktrim sidecar
version: 1.0.0
dependencies:
  - {name: hooktrim, version: "*"}
