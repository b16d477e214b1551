"""The command line: `python -m gramian compile`."""

import argparse
import sys

from gramian._warmup import PARTS, compile_parts


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m gramian")
    command = parser.add_subparsers(required=True, dest="command").add_parser(
        "compile",
        help="fill the compile cache ahead of time",
        description="Compile the inner loops for this processor and keep them on disk, so that no "
        "later process has to.\nThey go to NUMBA_CACHE_DIR if it is set, or else beside the "
        "package or to the user's cache folder.",
        epilog="parts:\n" + "\n".join(f"  {name:12}{part.__doc__}" for name, part in PARTS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    command.add_argument("parts", nargs="*", metavar="part", help="what to compile (default: all)")
    command.add_argument("--jobs", type=int, help="how many processes (default: one for each core)")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.parts if name not in PARTS]:
        command.error(f"there is no part {unknown[0]!r}; choose from {', '.join(PARTS)}")
    if arguments.jobs is not None and arguments.jobs < 1:
        command.error(f"--jobs must be at least 1, not {arguments.jobs}")
    names = [name for name in PARTS if name in (arguments.parts or PARTS)]
    if failure := compile_parts(names, arguments.jobs):
        print(f"error: {failure}", file=sys.stderr)
    return 1 if failure else 0


if __name__ == "__main__":
    sys.exit(main())
