"""Threads for jobs that let go of the interpreter, where Python has threads."""

import os
from collections.abc import Callable
from concurrent.futures import Executor, Future, ThreadPoolExecutor

from phisim._support.optional import IN_A_BROWSER


class _AtOnce(Executor):
    def submit[**P, T](
        self, job: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs
    ) -> Future[T]:
        done: Future[T] = Future()
        done.set_result(job(*args, **kwargs))
        return done


def workers(most: int) -> Executor:
    return _AtOnce() if IN_A_BROWSER else ThreadPoolExecutor(min(os.cpu_count() or 1, most))
