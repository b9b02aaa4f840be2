"""Start here: five mechanisms of PaddlePaddle, and its allocator's best fit, one to a file.

These are the functions that phisim runs. They take plain numbers and lists. Checking arguments,
recording and caching all happen in the packages that call them.
"""
