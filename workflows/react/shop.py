"""A made-up shop's catalogue."""

PRICES = {"Trail Band 3": 59, "Trail Watch 2": 199, "Pebble Buds": 89}


def price(product: str) -> str:
    """Look up a product's price in our shop.

    Args:
        product: The product's name.
    """
    words = product.casefold().split()
    found = [name for name in PRICES if words and all(word in name.casefold() for word in words)]
    if not found:
        raise LookupError(f"we sell no {product}; we sell {', '.join(PRICES)}")
    return "; ".join(f"{name} costs ${PRICES[name]} in our shop" for name in found)
