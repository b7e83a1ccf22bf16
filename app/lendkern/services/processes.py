"""Child processes must not outlive a parent that was killed before it could end them."""

import multiprocessing
import threading
from collections.abc import Callable


def when_orphaned(action: Callable[[], object]) -> None:
    """Call `action` once the parent has ended. In a process with no Python parent, never."""
    parent = multiprocessing.parent_process()
    if parent is None:
        return

    def watch() -> None:
        parent.join()
        action()

    threading.Thread(target=watch, name="orphan-watch", daemon=True).start()
