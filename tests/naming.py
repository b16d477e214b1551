import re


def described(value):
    """A test's id, without the addresses that would differ between pytest's processes."""
    return re.sub(r" at 0x[0-9a-f]+", "", str(value))
