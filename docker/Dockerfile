# From the top of the repository:
#   docker build -f docker/Dockerfile -t lakeflight .
# To skip the compiler, copy a Linux binary to target/docker/lakeflight and add `--target prebuilt`.
ARG RUST_IMAGE=rust:1.95-bookworm
ARG RUNTIME_IMAGE=debian:bookworm-slim

FROM ${RUNTIME_IMAGE} AS runtime
# Buckets are reached over HTTPS, which needs the public roots.
RUN test -s /etc/ssl/certs/ca-certificates.crt || { \
        apt-get update && \
        apt-get install --yes --no-install-recommends ca-certificates && \
        rm -rf /var/lib/apt/lists/*; }
RUN useradd --uid 10001 --user-group --create-home --shell /usr/sbin/nologin lakeflight
USER 10001:10001
WORKDIR /home/lakeflight
# Not loopback, so the server asks for a log-in to be set up, or for --allow-anonymous.
ENV LAKEFLIGHT_LISTEN=0.0.0.0:50051
EXPOSE 50051
# With TLS, set HEALTH_URL to a grpc+tls:// name in the certificate, and HEALTH_TLS_CA if it is private.
ENV HEALTH_URL=grpc://127.0.0.1:50051
HEALTHCHECK --interval=5s --timeout=10s --start-period=60s \
    CMD lakeflight health "$HEALTH_URL" ${HEALTH_TLS_CA:+--tls-ca "$HEALTH_TLS_CA"} || exit 1
ENTRYPOINT ["lakeflight"]
CMD ["--help"]

# This comes before `build` because the legacy builder runs every stage above its target.
FROM runtime AS prebuilt
COPY target/docker/lakeflight /usr/local/bin/lakeflight

FROM ${RUST_IMAGE} AS build
WORKDIR /source
COPY Cargo.toml Cargo.lock build.rs ./
COPY proto proto
COPY examples/demo/lake examples/demo/lake
COPY src src
RUN cargo build --release --locked && strip target/release/lakeflight

FROM runtime AS release
COPY --from=build /source/target/release/lakeflight /usr/local/bin/lakeflight
