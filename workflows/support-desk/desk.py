"""The back office of a fictional shop. Delete shop.db and outbox.jsonl to reset it."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

HERE = Path(__file__).parent
DATABASE = HERE / "shop.db"

if not DATABASE.exists():
    with closing(sqlite3.connect(DATABASE)) as connection:
        connection.executescript((HERE / "shop.sql").read_text(encoding="utf-8"))


def send_message(customer: str, text: str) -> str:
    """Send the customer a written confirmation.

    Args:
        text: The message.
    """
    with (HERE / "outbox.jsonl").open("a", encoding="utf-8") as outbox:
        print(json.dumps({"to": customer, "text": text}, ensure_ascii=False), file=outbox)
    return "sent"


def refund(customer: str, order: int, amount: float) -> str:
    """Pay money back for one of the customer's orders.

    Args:
        order: The order's id.
        amount: In dollars.
    """
    with closing(sqlite3.connect(DATABASE)) as db, db:
        cursor = db.execute(
            "update orders set refunded = refunded + :amount"
            " where id = :order and customer = :customer and refunded + :amount <= total",
            {"customer": customer, "order": order, "amount": amount},
        )
    if not cursor.rowcount:
        raise ValueError(f"this customer has no order {order} with ${amount:g} left to refund")
    return f"refunded ${amount:g} for order {order}"
