from .model import Rated as Rated
from .model import RatingModel as RatingModel
from .model import load as load
