# Where `--backend container` builds. The locked compilers, Python and torch are mounted into it,
# so the base needs only bash, tar, libstdc++ and glibc 2.28. docs/containers.md says which it is.
ARG BASE
FROM ${BASE}
# With this script, cibuildwheel would look for the image's own Pythons, and try to download them.
RUN rm -f /usr/local/bin/manylinux-interpreters
# NVIDIA's prints a banner, and manylinux's changes the PATH.
ENTRYPOINT []
