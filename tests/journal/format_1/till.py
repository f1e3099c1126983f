from pathlib import Path


def pay(to: str, amount: int) -> str:
    """Pay somebody."""
    with Path(__file__).with_name("effects.txt").open("a", encoding="utf-8") as file:
        print("pay", to, amount, file=file)
    return f"paid {to} {amount}"
