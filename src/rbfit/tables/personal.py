"""Detecting personal data, such as e-mail addresses, by its form."""

import re
from collections.abc import Sequence

# An e-mail address, or as many digits as a national ID, a phone or an account has.
PERSONAL = re.compile(r"\w@\w|(\d[ ()./-]{0,2}){9}")
PEEKED_TEXTS, PEEKED_CHARACTERS = 200, 300  # so that the search takes bounded time


def look_personal(texts: Sequence[str]) -> bool:
    """Whether at least half of the texts look like e-mail addresses or long ID numbers."""
    sample = texts[:: 1 + len(texts) // PEEKED_TEXTS]
    return 2 * sum(bool(PERSONAL.search(t[:PEEKED_CHARACTERS])) for t in sample) >= len(sample)
