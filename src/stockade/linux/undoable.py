"""The launcher's part in an undoable run: it opens the journal for the supervisor, and closes it after."""

from __future__ import annotations

import os

from stockade.linux import modes
from stockade.linux.removal import remove_tree
from stockade.policy.errors import StockadeError
from stockade.policy.paths import parent
from stockade.record.journal import store

TYPE_CHECKING = False
if TYPE_CHECKING:
    from stockade.policy.model import Policy


def claim(policy: Policy, mode: str, no_broker: str) -> store.Claim | None:
    """Raises ConfinementError if the run must not go on without a journal."""
    if mode == modes.WALLS:
        why = f"the walls engine keeps no journal{no_broker and f', and there is no broker ({no_broker})'}"
        fix = "drop --undoable (sandbox.undoable)" + ("" if no_broker else ", or use --engine auto")
    else:
        try:
            return store.Claim(policy)
        except OSError as error:
            why = f"no journal can be made in {store.root(policy.state)} ({error.strerror})"
            fix = "make room there, or set XDG_STATE_HOME to a writable folder"
    store.go_without(policy, why, fix)
    return None


def release(journal: store.Claim) -> None:
    """Call once every process of the sandbox has gone."""
    try:
        if not journal.discard_if_unused():
            from stockade.record.journal.settling import seal_run

            seal_run(journal)
            store.expire(parent(journal.path), remove_tree)
    except (OSError, StockadeError):
        pass  # Whoever reads it next makes up for this, as after a kill, or says what is wrong.
    finally:
        os.close(journal.fd)
