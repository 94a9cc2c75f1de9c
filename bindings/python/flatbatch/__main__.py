"""The ``flatbatch`` command, which is part of the native library."""

import os
import signal
import sys

from ._native import lib


def main() -> int:
    # Python would see Ctrl-C only once the command had ended.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    return lib.command(b"\0".join(map(os.fsencode, sys.argv)))


if __name__ == "__main__":
    sys.exit(main())
