"""Daily updates across hosts, with faults on the way, against the local runner. Generated traffic.

The hosts are the tests' network namespaces, so it needs `unshare`, `nsenter` and `ip`, and pytest.
"""

import argparse
import sys
import time
from collections import Counter
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from flare.hosts import SITES, Federation
from flare.reference import SETTINGS, daily_updates, same_model

FAULTS = {4: "killed site", 11: "killed coordinator", 17: "half-copied export"}
FAULTS |= {22: "killed coordinator", 26: "killed site"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=int, default=30)
    days = parser.parse_args().days
    faults = [FAULTS.get(day) for day in range(1, days + 1)]
    outcomes: Counter[str] = Counter()
    equal_days = 0
    began = time.perf_counter()
    with TemporaryDirectory() as scratch, closing(Federation(Path(scratch))) as federation:
        for party in ("coordinator", *SITES):
            federation.start(party)
        updates = daily_updates(federation, SETTINGS, Path(scratch) / "model", faults)
        for day, (facts, real, local) in enumerate(updates, 1):
            equal = same_model(real, local)
            equal_days += equal
            outcomes[facts["outcome"]] += 1
            print(
                f"day {day:2}: {facts['outcome']:8} {facts['uplink_bytes']:7,} bytes up, "
                f"{'equal' if equal else 'DIFFERENT'}  {FAULTS.get(day, '')}",
                flush=True,
            )
    print(f"Weights and curves equal the local runner's on {equal_days} of {days} days")
    print(f"{dict(outcomes)}, in {time.perf_counter() - began:.0f} s")
    sys.exit(equal_days != days)


if __name__ == "__main__":
    main()
