from .model import Prediction as Prediction
from .model import Surrogate as Surrogate
from .model import load as load
from .streaming import engine as engine
