# A scheduler and two workers on one machine. docs/cluster.md has the steps.
x-member: &member
  build:
    context: ..
    dockerfile: docker/worker.Dockerfile
  image: wheelfarm-worker
  pull_policy: build
  init: true
  restart: unless-stopped
  secrets:
    - source: certificate
      target: /farm/cluster.pem

services:
  scheduler:
    <<: *member
    command: [scheduler, --host, scheduler]
    ports: ["${WHEELFARM_LISTEN:-127.0.0.1}:8786:8786"]

  worker:
    <<: *member
    command: [worker, --scheduler, "tls://scheduler:8786"]
    depends_on: [scheduler]
    deploy:
      replicas: 2
    volumes: [cache:/cache]
    configs:
      - source: settings
        target: /farm/wheelfarm.toml
    # bubblewrap needs these to make its namespaces. It keeps build scripts from the certificate.
    security_opt: [seccomp=unconfined, apparmor=unconfined, systempaths=unconfined]

configs:
  settings:
    content: sandbox = "require"

secrets:
  certificate:
    file: ${WHEELFARM_HOME:-..}/cluster-compose.pem

volumes:
  cache:
