"""Finds and classifies defect patterns on semiconductor wafer maps.

  wafer-jax classify PATH... [--out results.csv] [--signatures signatures.csv] [--report lot.html]
  wafer-jax similar PATH... --among PATH [--top 10] [--out matches.csv]
  wafer-jax convert PATH... --out maps.parquet
  wafer-jax train --config=NAME [--config.KEY=VALUE]... [--sweep=KEY=A,B]... [--workdir=DIR]
  wafer-jax report DIR
  wafer-jax score PREDICTIONS [--baseline PREDICTIONS] [--out scores.json]
  wafer-jax --version

A PATH is a file, a directory or an archive. `python main.py` is the same program, and `train` may be omitted.
"""

from __future__ import annotations

import gc
import importlib
import io
import os
import sys
from collections.abc import Sequence
from importlib import metadata
from typing import Any

from absl import flags

from wafer_jax.errors import InputError, format_error

# Each is a module of this package with `define_flags(values)` and `run_command(values, arguments)`, which
# returns the exit status. A module imports NumPy, JAX and pandas only inside `run_command`.
_COMMANDS = ("classify", "similar", "convert", "train", "report", "score")
_OVERRIDE_PREFIX = "--config."
_INTERRUPTED_STATUS = 130
_COLLECTION_THRESHOLD = 200_000  # allocations between garbage collections


def run_program() -> int:
    """`main` for a process that does nothing else."""
    # Importing JAX creates many long-lived objects. Scanning them, and again at exit, takes 0.3 s.
    # Training keeps the default threshold, since a reference cycle there may hold gigabytes.
    if sys.argv[1:2] == ["classify"]:
        gc.set_threshold(_COLLECTION_THRESHOLD)
    status = main()
    gc.freeze()
    return status


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command line and return its exit status, which is 1 for an error in the input."""
    from wafer_jax.cli import terminal

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(
            errors="backslashreplace"
        )  # A lot's name need not fit the terminal's encoding.
    try:
        with terminal.print_logs():
            return _dispatch_command(list(sys.argv[1:] if arguments is None else arguments))
    except (InputError, flags.Error) as error:
        return terminal.print_errors([" ".join(str(error).split())])
    except BrokenPipeError:  # As in `classify | head`. Python's own flush at exit must not fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (OSError, MemoryError) as error:
        return terminal.print_errors([format_error(error)])
    except KeyboardInterrupt:
        print("Stopped. The same command resumes a run or a sweep.", file=sys.stderr)
        return _INTERRUPTED_STATUS


def _dispatch_command(arguments: list[str]) -> int:
    if arguments == ["--version"]:
        print(f"wafer-jax {metadata.version('wafer-jax')}")
        return 0
    needs_help = not arguments or arguments[0] == "help" or not {"-h", "--help"}.isdisjoint(arguments)
    name = arguments.pop(0) if arguments and arguments[0] in _COMMANDS else None
    if needs_help:
        _print_help([name] if name else _COMMANDS)
        return 0
    if not name and not arguments[0].startswith("-"):
        raise InputError(f"the command must be one of {', '.join(_COMMANDS)}, got {arguments[0]!r}")
    command, values = _load_command(name or "train")
    overrides = [text for text in arguments if "config" in values and text.startswith(_OVERRIDE_PREFIX)]
    flag_texts = [_normalize_flag(text) for text in arguments if text not in overrides]
    return command.run_command(values, values(["wafer-jax", *flag_texts])[1:] + overrides)


def _load_command(name: str) -> tuple[Any, flags.FlagValues]:
    command, values = importlib.import_module(f"wafer_jax.cli.{name}"), flags.FlagValues()
    command.define_flags(values)
    return command, values


def _print_help(names: Sequence[str]) -> None:
    print(__doc__)
    for name in names:
        values = _load_command(name)[1]
        print(f"Flags of {name}:")
        for flag in sorted({values[flag_name] for flag_name in values}, key=lambda flag: flag.name):
            print(f"  --{flag.name:<19}{flag.help.partition(';\n')[0]}")
        print()


def _normalize_flag(argument: str) -> str:
    """People type --pass-bins as often as --pass_bins."""
    name, separator, value = argument.partition("=")
    return f"--{name[2:].replace('-', '_')}{separator}{value}" if name.startswith("--") else argument
