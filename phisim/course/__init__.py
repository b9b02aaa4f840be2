"""What the lessons need besides the library: sample data, NumPy's results, and exercise checks."""

from phisim.course.checking import check
from phisim.course.demo import channels_last
from phisim.course.reference import adamw_in_numpy, random_arrays
from phisim.course.spirals import Spirals
from phisim.course.timing import print_timings

__all__ = ["Spirals", "adamw_in_numpy", "channels_last", "check", "print_timings", "random_arrays"]
