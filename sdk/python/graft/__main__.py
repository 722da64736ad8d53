"""The `graft` command, with the plugins that other distributions supply."""

import os
import signal
import sys

from graft._session import prefix, supplied_plugin_folders


def main() -> None:
    folders = [*supplied_plugin_folders(), os.environ.get("GRAFT_PLUGIN_PATH", "")]
    # Python ignores this signal, and the command would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execve(
        prefix() / "bin/graft",
        ["graft", *sys.argv[1:]],
        os.environ | {"GRAFT_PLUGIN_PATH": ":".join(folders)},
    )


if __name__ == "__main__":
    main()
