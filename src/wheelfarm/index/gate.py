"""The gate to the stable index."""

from collections.abc import Iterable

from wheelfarm.evidence import GpuRecord


def _latest_on_each_gpu(records: Iterable[GpuRecord]) -> list[GpuRecord]:
    return list(
        {
            record.evidence.machine.gpu.name: record
            for record in records
            if record.outcome != "inconclusive"
            and record.evidence.machine
            and record.evidence.machine.gpu
        }.values()
    )


def why_not_stable(records: list[GpuRecord]) -> str | None:
    """`records` are one wheel's, oldest first. A pass on one GPU excuses no failure on another."""
    latest = _latest_on_each_gpu(records)
    for record in latest:
        if record.outcome == "failed":
            return f"it failed its GPU tests: {record.reason}. Mend it, then run `wheelfarm test`."
    if latest:
        return None
    last = f" (last time, {records[-1].reason})" if records else ""
    return f"these bytes have no passing GPU test{last}. Run `wheelfarm test`."


def archs_that_ran(records: list[GpuRecord]) -> list[str]:
    passes = (record for record in _latest_on_each_gpu(records) if record.outcome == "passed")
    return sorted({record.ran_arch for record in passes if record.ran_arch})
