"""What the lessons need besides the library: predictions, checks, sample data and references."""

from phisim.course.checking import check
from phisim.course.gradients import channels_last
from phisim.course.losses import loss_curve
from phisim.course.predicting.prediction import error_from, predict
from phisim.course.predicting.questions import Question
from phisim.course.ranks import on_ranks
from phisim.course.reading import read
from phisim.course.reference import adamw_in_numpy, random_arrays
from phisim.course.spirals import Spirals
from phisim.course.timing import print_timings
from phisim.course.traffic import count_trips, lines_loaded

__all__ = [
    "Question",
    "Spirals",
    "adamw_in_numpy",
    "channels_last",
    "check",
    "count_trips",
    "error_from",
    "lines_loaded",
    "loss_curve",
    "on_ranks",
    "predict",
    "print_timings",
    "random_arrays",
    "read",
]
