"""Files, calibration, conditioning and test signals: everything that ends in pascals."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach(__name__, submodules=["signals"])
