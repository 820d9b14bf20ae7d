"""500 scans through 108 faults, on the default set-up and on Redis with PostgreSQL.

python -m benchmarks.faults [--scans N] [--faults N] [--seed N] [--only default|distributed]
"""

import argparse
import contextlib
import sys
import tempfile
import time
from pathlib import Path

from tests.support.faults import Storm, faulty_studies


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in (("scans", 500), ("faults", 108), ("seed", 1)):
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--only", choices=["default", "distributed"])
    arguments, has_failed = parser.parse_args(), False
    print("| Set-up | Scans | Kills | Freezes | Minutes | Without exactly one SR and PDF |")
    print("|---|---|---|---|---|---|")
    for name in [arguments.only] if arguments.only else ["default", "distributed"]:
        with tempfile.TemporaryDirectory() as scratch, contextlib.ExitStack() as stack:
            storm = Storm(
                Path(scratch), stack, is_distributed=name == "distributed", seed=arguments.seed
            )
            began = time.monotonic()
            studies = storm.run(arguments.scans, arguments.faults)
            minutes = (time.monotonic() - began) / 60
            faulty = faulty_studies(Path(scratch, "pacs"), studies)
            kills = sum(count for (_, how), count in storm.done.items() if how == "killed")
            cells = (
                name,
                len(studies),
                kills,
                storm.done.total() - kills,
                f"{minutes:.1f}",
                len(faulty),
            )
            print("|", " | ".join(map(str, cells)), "|", flush=True)
            if faulty:
                has_failed = True
                print(faulty, storm.server.run("jobs", "--failed").stdout, file=sys.stderr)
    sys.exit(has_failed)


if __name__ == "__main__":
    main()
