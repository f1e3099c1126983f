"""Loads a model with transformers, tokenizes chats for it, and computes its scores for the next token."""

import inspect
import threading
import warnings
from collections.abc import Container, Sequence
from pathlib import Path
from typing import Any

import llguidance.hf
import torch
import transformers
from jinja2 import TemplateError

from runner.models.local.background import BackgroundTask
from runner.models.local.chat_template import Chat, without_system_role
from runner.models.protocol import ModelError

_CHUNK_TOKENS = 128
"""A prompt is processed in chunks of this size, so that a long one can be cancelled."""


class LoadedModel:
    """The weights and the tokenizer of one model, in memory."""

    def __init__(self, source: str, folder: Path) -> None:
        _silence_libraries()
        self.name = f"local/{source}"
        self.lock = threading.Lock()
        """Held for a whole reply, because one reply already keeps every core busy."""
        try:
            self._load(folder)
        except Exception as error:  # transformers has no error type of its own.
            cause = _describe_load_error(error)
            raise ModelError(
                f"cannot load `{self.name}` ({cause}): choose another model, or download its files again"
            ) from error

    def _load(self, folder: Path) -> None:
        options: dict[str, Any] = {"local_files_only": True, "trust_remote_code": False}
        # On most CPUs, float32 is faster than the 16-bit format in which the weights are stored.
        loaded: Any = transformers.AutoModelForCausalLM.from_pretrained(
            folder, dtype=torch.float32, use_safetensors=True, output_loading_info=True, **options
        )
        self.module, loading_info = loaded
        if loading_info["missing_keys"]:
            raise ValueError("some of its weights are missing")
        tokenizer: Any = transformers.AutoTokenizer.from_pretrained(folder, **options)
        self._tokenizer = tokenizer

        config = self.module.config.get_text_config()
        self.context_length: int = getattr(config, "max_position_embeddings", None) or self._tokenizer.model_max_length
        self.parameter_count: int = self.module.num_parameters()
        self.end_tokens = self._list_end_tokens()
        vocabulary_size = max(config.vocab_size, len(self._tokenizer))
        self.vocabulary = llguidance.hf.from_tokenizer(
            self._tokenizer, n_vocab=vocabulary_size, eos_token=self.end_tokens
        )

    def _list_end_tokens(self) -> list[int]:
        """Return the distinct end-of-text tokens, the tokenizer's own first."""
        configured = self.module.generation_config.eos_token_id
        if not isinstance(configured, list):
            configured = [configured]
        distinct = dict.fromkeys([self._tokenizer.eos_token_id, *configured])
        return [token for token in distinct if token is not None]

    def encode(self, chat: Chat) -> list[int]:
        """Apply the chat template and tokenize. If the template rejects the chat, try it without a system role."""
        chat = [{**turn, "content": self._escape_special_tokens(turn["content"])} for turn in chat]
        try:
            return self._apply_template(chat)
        except TemplateError:
            try:
                return self._apply_template(without_system_role(chat))
            except TemplateError as error:
                raise ModelError(f"the chat template of `{self.name}` rejects these messages: {error}") from error

    def _apply_template(self, chat: Chat) -> list[int]:
        text = self._tokenizer.apply_chat_template(
            chat, tokenize=False, add_generation_prompt=True, enable_thinking=False
        )
        return list(self._tokenizer.encode(text, add_special_tokens=False))

    def _escape_special_tokens(self, text: str) -> str:
        """Insert a space into markers such as `<|im_end|>`, so that a document or tool result cannot end its turn."""
        for token in self._tokenizer.added_tokens_decoder.values():
            if token.special:
                text = text.replace(token.content, f"{token.content[:1]} {token.content[1:]}")
        return text


class InferenceSession:
    """Runs a model over a growing sequence of tokens, and keeps its key-value cache between calls."""

    def __init__(self, model: LoadedModel, task: BackgroundTask) -> None:
        self._module = model.module
        self._task = task
        forward_parameters = inspect.signature(self._module.forward).parameters
        self._cache_parameter = _find_cache_parameter(forward_parameters)
        self._forward_options: dict[str, Any] = {}
        if "logits_to_keep" in forward_parameters:
            self._forward_options["logits_to_keep"] = 1

    @torch.inference_mode()
    def feed(self, tokens: Sequence[int]) -> torch.Tensor:
        """Extend the sequence with `tokens`, and return the scores (logits) for the token after them."""
        for start in range(0, len(tokens), _CHUNK_TOKENS):
            self._task.raise_if_cancelled()
            chunk = torch.tensor([tokens[start : start + _CHUNK_TOKENS]])
            output = self._module(chunk, use_cache=True, **self._forward_options)
            self._forward_options[self._cache_parameter] = getattr(output, self._cache_parameter)
        scores: torch.Tensor = output.logits[0, -1]
        return scores


def _find_cache_parameter(forward_parameters: Container[str]) -> str:
    """Return the name of the cache, which differs between architectures and between releases of transformers 5."""
    for name in ("cache", "cache_params"):
        if name in forward_parameters:
            return name
    return "past_key_values"


def _silence_libraries() -> None:
    """Turn off logs and progress bars: standard output is for results, and a live display may be using the terminal."""
    logging: Any = transformers.logging
    logging.set_verbosity(logging.CRITICAL)
    logging.disable_progress_bar()
    warnings.filterwarnings("ignore", module=r"(torch|transformers|huggingface_hub|runner\.models\.local)\b")


def _describe_load_error(error: Exception) -> str:
    message = str(error)
    if "trust_remote_code" in message:
        return "it needs custom code, which runner never executes"
    first_line = message.strip().partition("\n")[0]
    first_sentence = first_line.partition(". ")[0]
    return first_sentence.rstrip(".")
