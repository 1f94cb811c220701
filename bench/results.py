"""What was measured, and its tables."""

from dataclasses import dataclass, field


@dataclass
class Row:
    """One contender's figures. `errors` are the outputs' relative L2 errors against float32 on the CPU."""

    microseconds: float | None = None
    errors: list[float] = field(default_factory=list)
    kernel_count: int | None = None
    compile_seconds: dict[str, float] = field(default_factory=dict)
    failure: str | None = None


@dataclass
class Launch:
    kernel: str
    microseconds: float


@dataclass
class Result:
    workload: str
    hardware: str = ""
    rows: dict[str, Row] = field(default_factory=dict)
    error_limits: list[float] = field(default_factory=list)
    launches: list[Launch] = field(default_factory=list)
    """Roost's kernels in one call, in order."""

    @property
    def accurate(self) -> bool:
        errors = self.rows["roost"].errors
        return bool(errors) and all(e <= limit for e, limit in zip(errors, self.error_limits, strict=True))

    @property
    def ratio(self) -> float | None:
        """The fastest peer's time over Roost's."""
        own = self.rows["roost"].microseconds
        peers = [row.microseconds for name, row in self.rows.items() if name != "roost" and row.microseconds]
        return min(peers) / own if own and peers else None


def _number(value: float | None, spec: str) -> str:
    return "-" if value is None else format(value, spec)


def _errors(errors: list[float]) -> str:
    return " ".join(f"{error:.1e}" for error in errors)


def _table(lines: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join(
        "  ".join([first.ljust(widths[0]), *map(str.rjust, others, widths[1:])]).rstrip()
        for first, *others in lines
    )


def _kernel_table(launches: list[Launch]) -> str:
    times: dict[str, list[float]] = {}
    for launch in launches:
        times.setdefault(launch.kernel, []).append(launch.microseconds)
    lines = [["kernel, by first launch", "launches", "mean us", "total us"]]
    for kernel, each in times.items():
        lines.append([kernel[:72], str(len(each)), f"{sum(each) / len(each):.1f}", f"{sum(each):.1f}"])
    lines.append(["all", str(len(launches)), "", f"{sum(map(sum, times.values())):.1f}"])
    return _table(lines)


def describe(result: Result) -> str:
    own = result.rows["roost"].microseconds
    lines = [["", "us", "/ roost", "kernels", "errors", "compile s"]]
    for name, row in result.rows.items():
        ratio = row.microseconds / own if row.microseconds and own else None
        seconds = ", ".join(f"{stage} {value:.2f}" for stage, value in row.compile_seconds.items())
        figures = [_number(row.microseconds, ",.0f"), _number(ratio, ".2f"), _number(row.kernel_count, "d")]
        lines.append([name, *figures, _errors(row.errors), seconds])
    lines.append(["limit", "", "", "", _errors(result.error_limits), ""])
    parts = [f"{result.workload} on {result.hardware}", _table(lines)]
    parts += [f"{name} failed: {row.failure}" for name, row in result.rows.items() if row.failure]
    if result.launches:
        parts.append(_kernel_table(result.launches))
    return "\n".join(parts)


def summarize(results: list[Result]) -> str:
    lines = [["workload", "roost us", "best peer / roost", "accurate"]]
    for result in results:
        figures = [_number(result.rows["roost"].microseconds, ",.0f"), _number(result.ratio, ".2f")]
        lines.append([result.workload, *figures, "yes" if result.accurate else "NO"])
    return _table(lines)
