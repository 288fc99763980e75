"""Killing a run at an exact step, so that none of its clean-up happens."""

import itertools
import multiprocessing
import os
import signal


def killed_at(step, number, action):
    """Run `action` in a forked process, which dies by SIGKILL just after its `number`th call of `os.<step>`."""

    def run():
        real, calls = getattr(os, step), itertools.count(1)

        def fatal(*args, **options):
            result = real(*args, **options)
            if next(calls) == number:
                os.kill(os.getpid(), signal.SIGKILL)
            return result

        setattr(os, step, fatal)
        action()

    process = multiprocessing.get_context("fork").Process(target=run)
    process.start()
    process.join()
    assert process.exitcode == -signal.SIGKILL
