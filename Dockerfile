# A shardq node; without --etcd, a standalone one. It needs --auth-file, or else --allow-anonymous:
#   docker build -t shardq .
#   docker run -p 127.0.0.1:7470-7471:7470-7471 -v shardq:/data shardq serve --allow-anonymous
# The target "etcd" is the etcd member of docker-compose.yml.

# Any image of Debian 12.
ARG BASE_IMAGE=debian:12-slim

FROM ${BASE_IMAGE} AS unprivileged
RUN useradd --uid 7470 --user-group --home-dir /data --shell /usr/sbin/nologin shardq \
    && install --directory --owner shardq --group shardq --mode 700 /data
WORKDIR /data

FROM unprivileged AS etcd
RUN apt-get update \
    && apt-get install --yes --no-install-recommends etcd-server etcd-client \
    && rm -rf /var/lib/apt/lists/*
USER 7470:7470
VOLUME /data
ENV ETCD_DATA_DIR=/data
HEALTHCHECK --interval=5s --timeout=5s --start-period=30s CMD ["etcdctl", "endpoint", "health"]
ENTRYPOINT ["etcd"]

FROM ${BASE_IMAGE} AS build
WORKDIR /source
COPY scripts/packages.sh scripts/
RUN bash -ec 'source scripts/packages.sh; install_for_build'
COPY . .
RUN cmake -S . -B build -G Ninja \
    && cmake --build build --target shardq_program \
    && strip build/shardq

FROM unprivileged AS shardq
RUN apt-get update \
    && apt-get install --yes --no-install-recommends \
        ca-certificates curl libcurl4 libevent-2.1-7 libevent-openssl-2.1-7 libinih1 libjansson4 \
        libisal2 liblmdb0 liblz4-1 libprotobuf-c1 libsnappy1v5 libssl3 libxxhash0 libzstd1 zlib1g \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build /source/build/shardq /usr/local/bin/
USER 7470:7470
VOLUME /data
ENV SHARDQ_DATA=/data SHARDQ_LISTEN=0.0.0.0:7470 SHARDQ_HTTP=0.0.0.0:7471
EXPOSE 7470 7471
# It sends nothing secret, and the certificate need not name 127.0.0.1.
HEALTHCHECK --interval=5s --timeout=3s --start-period=30s \
    CMD for scheme in http https; do \
            curl --fail --silent --show-error --insecure --noproxy '*' \
                "$scheme://127.0.0.1:${SHARDQ_HTTP##*:}/readyz" && exit; \
        done; exit 1
ENTRYPOINT ["shardq"]
CMD ["serve"]
