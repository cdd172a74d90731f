"""The Python cases.

A case is a generator: it sets up, yields a step, and cleans up. A step returns a list of arrays on the host,
the same bits each time and in every process, so nothing may be tuned by timing.
"""
