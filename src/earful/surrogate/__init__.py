"""Networks that estimate annoyance at a fraction of the exact cost: labelling, training and inference."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
