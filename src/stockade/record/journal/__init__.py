"""The undo journal: what a run changed, and enough of what was there to put it back.

`recorder` writes it from inside the broker. `survey`, `plan` and `restore` read it and act, outside.
docs/undo.md describes the stored format.
"""
