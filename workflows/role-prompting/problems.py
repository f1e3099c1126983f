"""Generated word problems with known answers, and a scorer for them."""

import random
import re

TEMPLATES = [
    ("A shelf holds {a} books. {b} more are added. How many books are on it?", lambda a, b, c: a + b),
    ("A van carries {b} crates of {c} bottles each. How many bottles is that?", lambda a, b, c: b * c),
    ("A bus has {a} riders. {b} get off and {c} get on. How many riders are there now?", lambda a, b, c: a - b + c),
    ("A pen costs ${c}. You buy {b} pens and a bag for ${a}. How many dollars is that?", lambda a, b, c: c * b + a),
    ("A mother is {a}, and her son is {b}. How much older than him is she in {c} years?", lambda a, b, c: a - b),
    ("A fence has {b} posts in a line, {c} metres apart. How many metres long is it?", lambda a, b, c: (b - 1) * c),
]


def problems():
    rng = random.Random(0)
    for text, solve in TEMPLATES * 10:
        a = rng.randint(35, 60)
        b = rng.randint(4, 15)
        c = rng.randint(2, 9)
        yield {"question": text.format(a=a, b=b, c=c), "answer": solve(a, b, c)}


def is_right(output, row):
    """Return whether the last number in the answer is correct."""
    answer = next(text for text in output.values() if text is not None)
    numbers = re.findall(r"\d+(?:\.\d+)?", answer.replace(",", ""))
    return bool(numbers) and float(numbers[-1]) == row["answer"]
