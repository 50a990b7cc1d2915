"""Reads ratings as people keep them and as other programs export them.

`sheet` finds the header. `exports` brings another program's export into one of the plain layouts, and `layouts` reads
those, with `extras` to tell what in a wide table is no rating. `reading` joins the answers, and `scale` finds theirs.
"""

from earful.jury.tables.reading import read_ratings

__all__ = ["read_ratings"]
