"""A made-up shop's catalogue."""

PRICES = {"Trail Band 3": 59, "Trail Watch 2": 199, "Pebble Buds": 89}


def price(product: str) -> str:
    """Look up a product's price in our shop.

    Args:
        product: The product's name.
    """
    words = set(product.casefold().split())
    found = [name for name in PRICES if words <= (own := set(name.casefold().split())) or own <= words]
    if not found:
        return f"we sell no {product}; we sell {', '.join(PRICES)}"
    return "; ".join(f"{name} costs ${PRICES[name]} in our shop" for name in found)
