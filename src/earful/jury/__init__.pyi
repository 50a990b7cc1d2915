from .panel import Panel as Panel
from .panel import check as check
from .ratings import Scale as Scale
from .tables import read_ratings as read_ratings
