# Publishes the image for amd64 and arm64, and the chart, when a tag such as v0.3.0 is pushed.
#
# Set the repository variable REGISTRY to a registry's host and path, in lower case. The image goes to
# REGISTRY/hooktrim and the chart to REGISTRY/charts/hooktrim. GitHub's own registry needs nothing
# more; for another, set the secrets REGISTRY_USERNAME and REGISTRY_PASSWORD.
name: release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+*"]

permissions:
  contents: read

env:
  REGISTRY: ${{ vars.REGISTRY }}
  IMAGE: ${{ vars.REGISTRY }}/hooktrim

jobs:
  check:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - name: The registry is set, and the tag is the crate's version
        run: |
          : "${REGISTRY:?set the repository variable REGISTRY}"
          version=$(cargo metadata --no-deps --format-version 1 | jq -r '.packages[] | select(.name == "hooktrim").version')
          [[ $GITHUB_REF_NAME == "v$version" ]] || { echo "Cargo.toml has version $version" >&2; exit 1; }
      - run: cargo test --locked

  image:
    needs: check
    permissions:
      contents: read
      packages: write
    strategy:
      matrix:
        include:
          - {arch: amd64, runner: ubuntu-24.04}
          - {arch: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    env:
      ARCH: ${{ matrix.arch }}
    steps:
      - uses: actions/checkout@v4
      - name: Build the image and run it
        run: |
          docker build --tag hooktrim \
            --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" \
            --label "org.opencontainers.image.revision=$GITHUB_SHA" \
            --label "org.opencontainers.image.version=${GITHUB_REF_NAME#v}" .
          docker run --rm --read-only --cap-drop all --network none hooktrim demo
      - name: Push it
        env:
          REGISTRY_USERNAME: ${{ secrets.REGISTRY_USERNAME || github.actor }}
          REGISTRY_PASSWORD: ${{ secrets.REGISTRY_PASSWORD || github.token }}
        run: |
          docker login "${REGISTRY%%/*}" --username "$REGISTRY_USERNAME" --password-stdin <<<"$REGISTRY_PASSWORD"
          docker tag hooktrim "$IMAGE:${GITHUB_REF_NAME#v}-$ARCH"
          docker push "$IMAGE:${GITHUB_REF_NAME#v}-$ARCH"

  publish:
    needs: image
    permissions:
      contents: read
      packages: write
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: azure/setup-helm@v4
      - name: Log in
        env:
          REGISTRY_USERNAME: ${{ secrets.REGISTRY_USERNAME || github.actor }}
          REGISTRY_PASSWORD: ${{ secrets.REGISTRY_PASSWORD || github.token }}
        run: |
          docker login "${REGISTRY%%/*}" --username "$REGISTRY_USERNAME" --password-stdin <<<"$REGISTRY_PASSWORD"
          helm registry login "${REGISTRY%%/*}" --username "$REGISTRY_USERNAME" --password-stdin <<<"$REGISTRY_PASSWORD"
      - name: Join the two images under one tag
        run: |
          tag=$IMAGE:${GITHUB_REF_NAME#v}
          docker buildx imagetools create --tag "$tag" "$tag-amd64" "$tag-arm64"
      - name: Push the chart, with that image as its default
        run: |
          version=${GITHUB_REF_NAME#v}
          yq --inplace '.image.repository = strenv(IMAGE)' charts/hooktrim/values.yaml
          helm package charts/hooktrim --version "$version" --app-version "$version"
          helm push "hooktrim-$version.tgz" "oci://$REGISTRY/charts"
