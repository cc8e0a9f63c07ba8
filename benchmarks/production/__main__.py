"""Runs the production checks, and exits with 1 if any fails. Each starts the servers that it needs."""

import argparse
import sys

from benchmarks.production import faults, isolation, kills, memory, round_robin

CHECKS = {
    "kills": kills,
    "isolation": isolation,
    "faults": faults,
    "round-robin": round_robin,
    "memory": memory,
}


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.production", description=__doc__)
    parser.add_argument("data", help="the folder that holds longmemeval/, which round-robin reads")
    parser.add_argument("--only", choices=CHECKS, action="append", help="run this check; repeatable")
    parser.add_argument("--scale", type=float, default=1, help="below 1, a shorter run")
    options = parser.parse_args()
    failed = False
    for name in options.only or CHECKS:
        for result in CHECKS[name].run(options):
            print(f"{'pass' if result.passed else 'FAIL'}  {name}: {result.text}", flush=True)
            failed |= not result.passed
    return failed


if __name__ == "__main__":
    sys.exit(main())
