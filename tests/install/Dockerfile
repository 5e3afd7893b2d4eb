# The two machines of scripts/package-check. Each begins as a bare Debian 12.
ARG BASE_IMAGE=debian:12-slim

FROM ${BASE_IMAGE} AS from-git
RUN apt-get update && apt-get install --yes --no-install-recommends git dpkg-dev file
COPY shardq.git /shardq.git
RUN git clone file:///shardq.git /source && cd /source \
    && scripts/run version \
    && cmake --install build && ldconfig \
    && cpack --config build/CPackConfig.cmake && mv shardq_*.deb / \
    && rm -r /source
COPY checks /checks
WORKDIR /user
CMD ["bash", "-c", "shardq serve & /checks/tests/install/use.sh"]

FROM ${BASE_IMAGE} AS from-deb
COPY --from=from-git /shardq_*.deb /
# It must run before anything else is installed, which could stand in for a missing dependency.
# service.sh installs it again: fuse-overlayfs does not reliably remove the files of a lower layer.
RUN apt-get update && apt-get install --yes --no-install-recommends /shardq_*.deb \
    && shardq version && dpkg --purge shardq
RUN apt-get install --yes --no-install-recommends systemd gcc libc6-dev cmake ninja-build pkgconf \
        libprotobuf-c-dev libssl-dev zlib1g-dev
COPY checks /checks
WORKDIR /user
CMD ["/checks/tests/install/service.sh"]
