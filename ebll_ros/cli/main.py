"""The entry point of `ebll`. It turns expected errors into one message and an exit status."""

import logging
import signal
import sys

from ebll_ros.errors import EbllError


def main() -> None:
    logging.basicConfig(format="Warning: %(message)s")
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.default_int_handler)
    try:
        # Imported here, so that an early Ctrl-C shows no traceback either.
        from ebll_ros.child import end_with_launcher
        from ebll_ros.cli.app import app

        end_with_launcher()
        app()
    except KeyboardInterrupt:
        sys.exit(130)
    except MemoryError:
        sys.exit("Error: There is not enough memory.")
    except (EbllError, OSError) as error:
        sys.exit(f"Error: {error}")


if __name__ == "__main__":
    main()
