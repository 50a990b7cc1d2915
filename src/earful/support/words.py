"""How names are compared, and how messages list them."""

import unicodedata
from collections.abc import Collection
from itertools import islice


def name_key(name: str) -> str:
    """Give what is left of a name without its letter case, and with its accents composed."""
    return unicodedata.normalize("NFC", name).casefold()


def listed(names: Collection[object], separator: str = ", ", most: int = 12) -> str:
    """List the first names, and say how many more there are."""
    shown = [str(name) for name in islice(names, most)]
    if len(names) > most:
        shown.append(f"and {len(names) - most:,} more")
    return separator.join(shown)


def first_of(names: Collection[object]) -> str:
    """Name the first, and say how many more there are."""
    return listed(names, " ", most=1)
