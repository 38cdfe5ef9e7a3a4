# Rollouts, renewals and the chart under steady writes, on a real kubelet and kube-proxy.
name: cluster

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  kind:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: Swatinem/rust-cache@v2
      - uses: mamba-org/setup-micromamba@v2
      - uses: actions/setup-go@v5
        with:
          go-version-file: bench/go/go.mod
          cache-dependency-path: bench/go/go.sum
      - uses: helm/kind-action@v1
        with:
          cluster_name: kind
      - name: Let buildah make namespaces without root
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - name: Build the images and load them
        run: |
          scripts/install-tools
          scripts/build-test-images target/node
          kind load image-archive target/node/hooktrim.tar
          kind load image-archive target/node/webhook.tar
      - run: HOOKTRIM_KUBECONFIG=~/.kube/config HOOKTRIM_BIN=target/node/out/hooktrim scripts/e2e tests/cluster
