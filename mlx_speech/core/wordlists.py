"""A set of words, written as text."""


def word_set(listing: str) -> frozenset[str]:
    return frozenset(listing.split())
