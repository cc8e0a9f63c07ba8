"""`ctxkeeper check`: loads a config and prints what its settings come to."""

from pathlib import Path


def check(file: Path) -> None:
    """Check a config file, and print its resolved settings."""
    from ctxkeeper.config_file import load_config

    print(repr(load_config(file)))
