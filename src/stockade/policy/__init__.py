"""What a sandbox may do, as values and verdicts. Imports nothing else of ours.

Every start loads this package, so its values are plain classes: importing `dataclasses`, `typing`,
`enum` or `re` would each cost a good part of the start-up budget.
"""
