"""Earful tells how annoying a sound is. `docs/api.md` describes these names.

They are listed in `__init__.pyi` and load on first use, so that `earful --help` does not wait for NumPy and Numba.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
