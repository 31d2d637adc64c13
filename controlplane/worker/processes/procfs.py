"""Reading /proc where a file object would cost too much."""

import os

LONGEST_READ = 2**16


def head_of(path: str) -> bytes:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        return os.read(descriptor, LONGEST_READ)
    finally:
        os.close(descriptor)
