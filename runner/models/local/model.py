"""A loaded model: its tokenizer, and its scores for the next token."""

import inspect
import threading
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import llguidance.hf
import torch
import transformers
from jinja2 import TemplateError

from runner.models.local.background import BackgroundTask
from runner.models.local.chat_template import Chat, without_system
from runner.models.protocol import ModelError

_CHUNK = 128
"""Tokens read at once, so that a long prompt can be cancelled too."""


class Network:
    def __init__(self, source: str, folder: Path) -> None:
        _hush()
        self.name = f"local/{source}"
        self.lock = threading.Lock()
        """Held for a whole reply: one already keeps every core busy."""
        try:
            self._load(folder)
        except Exception as error:  # transformers has no error type of its own
            cause = "it needs code of its own, which is never run" if "trust_remote_code" in str(error) else error
            raise ModelError(
                f"cannot load `{self.name}` ({_first_line(cause)}): choose another model, or fetch its files again"
            ) from error

    def _load(self, folder: Path) -> None:
        options: dict[str, Any] = {"local_files_only": True, "trust_remote_code": False}
        # On most CPUs float32 is faster than the 16 bits in which weights are stored.
        loaded: Any = transformers.AutoModelForCausalLM.from_pretrained(
            folder, dtype=torch.float32, use_safetensors=True, output_loading_info=True, **options
        )
        self.model, report = loaded
        if report["missing_keys"]:
            raise ValueError("some of its weights are missing")
        tokenizer: Any = transformers.AutoTokenizer.from_pretrained(folder, **options)
        self._tokenizer = tokenizer
        config = self.model.config.get_text_config()
        self.context: int = getattr(config, "max_position_embeddings", None) or self._tokenizer.model_max_length
        self.size: int = self.model.num_parameters()
        ends = self.model.generation_config.eos_token_id
        ends = [self._tokenizer.eos_token_id, *(ends if isinstance(ends, list) else [ends])]
        self.ends: list[int] = [token for token in dict.fromkeys(ends) if token is not None]
        width = max(config.vocab_size, len(self._tokenizer))
        self.vocabulary = llguidance.hf.from_tokenizer(self._tokenizer, n_vocab=width, eos_token=self.ends)

    def encode(self, chat: Chat) -> list[int]:
        chat = [{**turn, "content": self._defused(turn["content"])} for turn in chat]
        try:
            return self._render(chat)
        except TemplateError:
            try:
                return self._render(without_system(chat))
            except TemplateError as error:
                raise ModelError(f"the chat template of `{self.name}` refuses these messages: {error}") from error

    def _render(self, chat: Chat) -> list[int]:
        text = self._tokenizer.apply_chat_template(
            chat, tokenize=False, add_generation_prompt=True, enable_thinking=False
        )
        return list(self._tokenizer.encode(text, add_special_tokens=False))

    def _defused(self, text: str) -> str:
        """A document or a tool's result that spells out a marker such as `<|im_end|>` must not end its turn."""
        for token in self._tokenizer.added_tokens_decoder.values():
            if token.special:
                text = text.replace(token.content, f"{token.content[:1]} {token.content[1:]}")
        return text


class Reading:
    """One pass of a network over a growing text."""

    def __init__(self, network: Network, job: BackgroundTask) -> None:
        self._model = network.model
        self._job = job
        accepted = inspect.signature(self._model.forward).parameters
        # The cache's name differs between architectures, and between releases of transformers 5.
        self._key = next((key for key in ("cache", "cache_params") if key in accepted), "past_key_values")
        self._options: dict[str, Any] = {"logits_to_keep": 1} if "logits_to_keep" in accepted else {}

    @torch.inference_mode()
    def scores_after(self, tokens: Sequence[int]) -> torch.Tensor:
        for start in range(0, len(tokens), _CHUNK):
            self._job.check()
            output = self._model(torch.tensor([tokens[start : start + _CHUNK]]), use_cache=True, **self._options)
            self._options[self._key] = getattr(output, self._key)
        scores: torch.Tensor = output.logits[0, -1]
        return scores


def _hush() -> None:
    """Standard output is for results, and a live display may own the terminal."""
    logging: Any = transformers.logging
    logging.set_verbosity(logging.CRITICAL)
    logging.disable_progress_bar()
    warnings.filterwarnings("ignore", module=r"(torch|transformers|huggingface_hub|runner\.models\.local)\b")


def _first_line(cause: object) -> str:
    return str(cause).strip().partition("\n")[0].partition(". ")[0].rstrip(".")
