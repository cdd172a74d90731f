# The image of the Helm chart's DaemonSet. The build context is Deft's unpacked tarball.
FROM debian:12-slim
COPY bin /usr/local/bin
COPY lib /usr/local/lib
USER 65534
ENTRYPOINT ["deft"]
