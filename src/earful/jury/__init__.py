"""Listening tests: running them, and reading, screening and scaling their ratings."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
