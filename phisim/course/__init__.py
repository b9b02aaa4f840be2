"""What the lessons need besides the library: sample data, and NumPy's version of each result."""

from phisim.course.demo import channels_last
from phisim.course.reference import adamw_in_numpy, random_arrays

__all__ = ["adamw_in_numpy", "channels_last", "random_arrays"]
