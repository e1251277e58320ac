"""Find out which road-noise model you can trust with a few measured prototypes."""

import lazy_loader

from rnbench.registry.catalogue import register_built_in

__version__ = "0.3.0"

# The public names are those of __init__.pyi. Each is imported on first use, so `rnbench --help` waits for nothing.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

register_built_in()
