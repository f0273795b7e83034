"""The stated revision of how wheelfarm builds."""

# Raise it when the same inputs start to give a wheel other bytes. It keys the compile caches and
# goes into each record, but it never outdates a wheel: status/withdrawn.toml does that.
BUILD_REVISION = 5
