import json
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from runner.models.model_table import look_up_output_limit, supports_schema
from runner.models.prices import look_up_price
from runner.models.protocol import Price

MINI, HAIKU = Price(0.15, 0.6, 0.075), Price(1, 5, 0.1, 1.25)


@pytest.fixture(scope="module")
def table():
    path = Path(find_spec("litellm").origin).with_name("model_prices_and_context_window_backup.json")
    return json.loads(path.read_bytes())


@pytest.mark.parametrize(
    ("name", "price", "limit"),
    [
        ("openai/gpt-4o-mini", MINI, 16384),
        ("gpt-4o-mini", MINI, 16384),
        ("anthropic/claude-haiku-4-5", HAIKU, 64000),
        ("claude-haiku-4-5", HAIKU, 64000),
        ("bedrock/anthropic.claude-haiku-4-5-20251001-v1:0", HAIKU, 64000),
        ("gemini/gemini-2.5-flash", Price(0.3, 2.5, 0.03), 65536),
        ("vertex_ai/gemini-2.5-flash", Price(0.3, 2.5, 0.03), 65536),
        ("ollama_chat/llama3", Price(0, 0), 8192),
    ],
)
def test_listed_models(name, price, limit):
    assert (look_up_price(name), look_up_output_limit(name)) == (price, limit)


@pytest.mark.parametrize(
    "name",
    [
        *("openai/claude-haiku-4-5", "openai/deepseek-chat", "groq/gpt-4o-mini", "local/gpt-4o-mini"),
        *("openai/fake", "gpt-4o-min", "", "openai/", ".*", "sample_spec", "search_context_cost_per_query"),
    ],
)
def test_no_price_is_invented_or_borrowed(name):
    assert (look_up_price(name), look_up_output_limit(name), supports_schema(name)) == (None, None, False)


def test_the_zero_of_a_paid_service_means_unknown(table):
    name = "sagemaker/meta-textgeneration-llama-2-7b-f"
    assert table[name]["input_cost_per_token"] == 0
    assert look_up_price(name) is None


def test_an_alias_has_the_price_of_its_model(table):
    assert look_up_price("anthropic/claude-sonnet-latest") == look_up_price(table["claude-sonnet-latest"]["alias_of"])
    assert look_up_price("anthropic/claude-sonnet-latest").input > 0


def test_entries_read_as_they_do_in_the_whole_table(table):
    names = [
        name for name, entry in table.items() if entry.get("mode") == "chat" and entry.get("output_cost_per_token")
    ]
    for name in names[:: len(names) // 25]:
        assert look_up_price(name).output == pytest.approx(table[name]["output_cost_per_token"] * 1e6), name


def test_litellm_is_not_imported():
    code = "import sys, runner.models.prices as p; assert p.look_up_price('gpt-4o') and 'litellm' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], cwd=Path(__file__).parents[2], check=True)
