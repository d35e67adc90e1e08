"""The command line, as `numaloc` and as `python -m numaloc`."""

from numaloc.cli import cli


def main() -> None:
    cli(prog_name="numaloc")


if __name__ == "__main__":
    main()
