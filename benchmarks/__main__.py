"""Runs the named benchmarks, or all of them, and prints Markdown tables."""

import multiprocessing
import statistics
import sys
import traceback
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.measure import Row, Unavailable, run_named


def spread(costs: Sequence[float]) -> str:
    def short(cost: float) -> str:
        return f"{cost:,.0f}" if cost >= 100 else f"{cost:.3g}"

    middle = short(statistics.median(costs))
    return f"{middle} ({short(min(costs))} to {short(max(costs))})" if len(costs) > 1 else middle


def table_line(row: Row) -> str:
    goal = "" if row.goal is None else f"{row.goal:.3g}, {'met' if row.ratio >= row.goal else 'missed'}"
    cells = [row.work, row.peer, row.unit, spread(row.ours), spread(row.theirs), f"{row.ratio:.3g}", goal]
    return f"| {' | '.join([*cells, row.note])} |"


def main(names: list[str]) -> int:
    known = [p.stem for p in sorted(Path(__file__).parent.glob("*.py")) if "\ndef run(" in p.read_text()]
    if set(names) - set(known):
        print(f"usage: python -m benchmarks [{' | '.join(known)}]...", file=sys.stderr)
        return 2
    status = 0
    for name in names or known:
        print(f"\n### {name}\n", flush=True)
        try:
            # Each in a fresh process, since a command's peak memory starts from its parent's.
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                rows = process.submit(run_named, name).result()
        except Unavailable as lack:
            print(f"Not run: {lack}")
            status = 1
            continue
        except Exception:
            # The others take an hour, and their results still hold.
            traceback.print_exc()
            status = 1
            continue
        print("| Work | Beside | Cost in | Ours | Theirs | Theirs / ours | Goal | |\n" + "|---" * 8 + "|")
        print("\n".join(map(table_line, rows)), flush=True)
    return status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
