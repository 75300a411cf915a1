"""The write-pattern benchmark: runs writebench on ext4, XFS and tmpfs, and makes a table and a chart."""

import collections
import json
import math
import statistics

from product import BUILD, run, small_filesystem

MEBIBYTES = 64
FILESYSTEMS = ["ext4", "xfs", "tmpfs"]
HINTS = ["none", "fadvise", "fallocate", "ftruncate"]
COLOURS = {"ext4": "#1f6fb2", "xfs": "#d9822b", "tmpfs": "#999"}


def measure(bench):
    """Gives MiB/s by source, pattern, filesystem and hint."""
    runs = collections.defaultdict(list)
    for kind in FILESYSTEMS:
        with small_filesystem(bench.out / kind, kind, 1024) as folder:
            # Without this, the loop device would put a second page cache under O_DIRECT.
            if kind != "tmpfs":
                run("losetup", "--direct-io=on", run("findmnt", "-no", "SOURCE", folder).stdout.strip(), check=False)
            lines = run(BUILD / "tests/writebench", folder, MEBIBYTES, min(bench.rounds, 3), timeout=7200).stdout
        for each in map(json.loads, lines.splitlines()):
            runs[each["source"], each["pattern"], kind, each["hint"]].append(MEBIBYTES / each["usec"] * 1e6)
    return {key: statistics.median(values) for key, values in runs.items()}


def names(speeds, source=None):
    return list(dict.fromkeys(key[1] for key in speeds if source in (None, key[0])))


def print_table(speeds, source):
    print(f"\n### From a {source}\n\n| | {' | '.join(FILESYSTEMS)} |\n|---|--:|--:|--:|")
    for name in names(speeds, source):
        cells = [[speeds.get((source, name, kind, hint)) for hint in HINTS] for kind in FILESYSTEMS]
        print(f"| {name} | " + " | ".join(" / ".join(f"{v:.0f}" if v else "-" for v in cell) for cell in cells) + " |")


def chart(speeds):
    """Bars for the runs with fallocate, which is how corecatch writes."""
    rows = names(speeds)
    # Where copy_file_range shares blocks, it moves nothing. Its bar is cut, so that the others can be seen.
    top = 1.05 * max(value for key, value in speeds.items() if key[3] == "fallocate" and key[1] != "copy_file_range")
    height = 22 * len(rows) + 70
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="860" height="{height}" '
        'font-family="sans-serif" font-size="12">',
        f'<rect width="860" height="{height}" fill="white"/>',
    ]
    for index, (kind, colour) in enumerate(COLOURS.items()):
        parts.append(f'<text x="{10 + 45 * index}" y="24" fill="{colour}" font-weight="bold">{kind}</text>')
    for left, source in ((180, "file"), (520, "pipe")):
        parts.append(f'<text x="{left}" y="24" font-weight="bold">From a {source}, with fallocate (MiB/s)</text>')
        for tick in range(0, int(top) + 1, 1000 * math.ceil(top / 6000)):
            x = left + tick / top * 310
            parts.append(f'<path d="M{x:.0f} 34V{height - 28}" stroke="#ddd"/>')
            parts.append(f'<text x="{x:.0f}" y="{height - 12}" text-anchor="middle">{tick}</text>')
        for row, name in enumerate(rows):
            for index, (kind, colour) in enumerate(COLOURS.items()):
                if speed := speeds.get((source, name, kind, "fallocate")):
                    y, width = 40 + 22 * row + 6 * index, min(speed / top, 1) * 310
                    parts.append(f'<rect x="{left}" y="{y}" width="{width:.0f}" height="5" fill="{colour}"/>')
    parts += [f'<text x="172" y="{53 + 22 * row}" text-anchor="end">{name}</text>' for row, name in enumerate(rows)]
    return "\n".join([*parts, "</svg>\n"])


def patterns(bench):
    speeds = measure(bench)
    for source in ("file", "pipe"):
        print_table(speeds, source)
    (BUILD / "write-patterns.svg").write_text(chart(speeds))
    print(f"\nMiB/s with the hints {' / '.join(HINTS)}. The chart is in build/write-patterns.svg.")


CASES = {"patterns": patterns}
