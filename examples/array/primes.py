"""Counts the primes in one block of numbers. Every seventh block is busy at first, so that a rule has work."""

import math
import sys

from mulligan import current_task

task = current_task()
index, width = map(int, sys.argv[1:])
if index % 7 == 3 and task.attempt == 1:
    print("The store is busy; try again.", file=sys.stderr)
    sys.exit(75)

block = range(max(2, index * width), (index + 1) * width)
primes = sum(all(number % divisor for divisor in range(2, math.isqrt(number) + 1)) for number in block)
print(f"{primes} primes from {block.start} to {block.stop - 1}")
task.set_result({"primes": primes})
