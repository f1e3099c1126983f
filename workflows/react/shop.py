"""The catalogue of a fictional shop."""

PRICES = {"Trail Band 3": 59, "Trail Watch 2": 199, "Pebble Buds": 89}


def price(product: str) -> str:
    """Look up a product's price in our shop.

    Args:
        product: The product's name.
    """
    found = [name for name in PRICES if _is_match(product, name)]
    if not found:
        return f"we sell no {product}; we sell {', '.join(PRICES)}"
    return "; ".join(f"{name} costs ${PRICES[name]} in our shop" for name in found)


def _is_match(query: str, name: str) -> bool:
    """Return whether either text contains all the words of the other."""
    query_words = set(query.casefold().split())
    name_words = set(name.casefold().split())
    return query_words <= name_words or name_words <= query_words
