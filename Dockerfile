FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN scripts/build-static /out

FROM scratch
LABEL org.opencontainers.image.title="hooktrim" \
      org.opencontainers.image.description="An admission webhook proxy for Kubernetes" \
      org.opencontainers.image.licenses="Apache-2.0"
COPY --from=build /out/ /
# A number, so that the kubelet can verify runAsNonRoot.
USER 65532:65532
# Only `demo` writes files, and runtimes keep this directory writable under a read-only root.
ENV TMPDIR=/dev/shm
EXPOSE 7443 7080
ENTRYPOINT ["/hooktrim"]
