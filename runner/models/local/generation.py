"""Generates one reply, token by token.

For each token, the model scores the vocabulary, the grammar masks what is not allowed, the sampler picks one, and the
rules in `termination` may replace it with an ending.
"""

import torch
from llguidance import LLMatcher

from runner.models.local.background import BackgroundTask
from runner.models.local.chat_template import build_chat, extract_answer, is_tool_call, parse_message
from runner.models.local.grammar import build_grammar
from runner.models.local.model import InferenceSession, LoadedModel
from runner.models.local.settings import GenerationSettings
from runner.models.local.termination import END_OF_TEXT, PartialReply, json_endings, text_endings
from runner.models.local.token_budget import TokenBudget
from runner.models.protocol import ModelError, Reply, Request, Tokens

_SMALL_MODEL_PARAMETERS = 450_000_000
_SMALL_MODEL_TARGET_TOKENS = 96
"""A model below `_SMALL_MODEL_PARAMETERS` adds nothing useful past this length. A larger one stops by itself."""
_TEXT_TEMPERATURE = 0.5
_MIN_TEMPERATURE = 1e-4
"""Below this, sampling is greedy."""
_LOOP_WINDOW = 24
"""A short sequence counts as a loop once it has repeated for this many tokens."""
_LOOP_PENALTY = 100


def generate(model: LoadedModel, settings: GenerationSettings, request: Request, task: BackgroundTask) -> Reply:
    """Generate the reply to `request`, and stream the text of an answer through `task`."""
    prompt = model.encode(build_chat(request))
    generator = _ReplyGenerator(model, settings, request, task)
    reply = generator.reply
    new_tokens = prompt
    streamed_length = 0
    while not generator.is_finished and reply.token_count < generator.budget.limit:
        if len(prompt) + reply.token_count >= model.context_length:
            raise ModelError(
                f"`{model.name}` has a context of {model.context_length:,} tokens, too few for a prompt of "
                f"{len(prompt):,} and its reply: shorten the prompt, or choose a model with a longer context",
                too_long=True,
            )
        new_tokens = generator.step(new_tokens)
        new_text = extract_answer(request, reply.text)[streamed_length:]
        if new_text:
            streamed_length += len(new_text)
            task.emit(new_text)
    usage = Tokens(len(prompt), reply.token_count)
    cut_off = generator.has_truncated_arguments or not generator.is_finished
    return Reply(parse_message(request, reply.text), usage, cut_off=cut_off)


class _ReplyGenerator:
    """The state of one reply while it is generated."""

    def __init__(
        self, model: LoadedModel, settings: GenerationSettings, request: Request, task: BackgroundTask
    ) -> None:
        target_tokens = settings.target_tokens
        if target_tokens is None and model.parameter_count < _SMALL_MODEL_PARAMETERS:
            target_tokens = _SMALL_MODEL_TARGET_TOKENS
        is_free_text = not request.tools and request.schema is None

        self.budget = TokenBudget.for_request(request, target_tokens)
        self.reply = PartialReply()
        self.is_finished = False
        self.has_truncated_arguments = False
        """Whether an argument of a tool call was shortened. Such a call must not run."""
        self._model = model
        self._vocabulary = model.vocabulary
        self._request = request
        self._session = InferenceSession(model, task)
        self._matcher = LLMatcher(self._vocabulary, build_grammar(request, self.budget.string_limit), log_level=0)
        self._sampler = Sampler(settings, default_temperature=_TEXT_TEMPERATURE if is_free_text else 0)

    def step(self, new_tokens: list[int]) -> list[int]:
        """Feed `new_tokens` to the model. Append and return the next token, and any that the grammar then forces."""
        scores = self._session.feed(new_tokens)
        allowed = self._matcher.compute_logit_bias()
        if self._is_in_json() and self._matcher.is_accepting() and not allowed[int(scores.argmax())]:
            # After a bare number, the model prefers a word. Stop here, or the grammar would force more digits.
            return self._append(self._model.end_tokens[:1])
        token = self._sampler.sample(scores, allowed, penalize=self._is_in_prose())
        appended = self._append(self._find_ending(token) or [token])
        if self.is_finished:
            return appended
        forced = self._matcher.compute_ff_tokens()
        return appended + self._append(forced)

    def _find_ending(self, token: int) -> list[int] | None:
        """Return the tokens to write instead of `token`, if it is time to end the reply or its current JSON value."""
        if token in self._model.end_tokens:
            return None
        list_endings = json_endings if self._is_in_json() else text_endings
        for ending in list_endings(self.reply, self._vocabulary.decode_str([token]), self.budget):
            if ending == END_OF_TEXT and self._matcher.is_accepting():
                return self._model.end_tokens[:1]
            tokens = self._vocabulary.tokenize_str(ending)
            if tokens and self._matcher.validate_tokens(tokens) == len(tokens):
                if self._is_tool_call():
                    self.has_truncated_arguments = True
                return tokens
        return None

    def _append(self, tokens: list[int]) -> list[int]:
        """Append as many of `tokens` as the limit allows, and return those."""
        tokens = tokens[: self.budget.limit - self.reply.token_count]
        for token in tokens:
            self._matcher.consume_token(token)
            if self._matcher.is_error():
                cause = self._matcher.get_error().partition("\n")[0]
                raise ModelError(f"`{self._model.name}` cannot follow this schema ({cause}): simplify it")
            is_end_token = token in self._model.end_tokens
            token_bytes = b"" if is_end_token else self._vocabulary.decode_bytes([token])
            if self._is_in_prose():
                self._sampler.record(token, token_bytes)
            self.reply.add(token_bytes)
            self.is_finished = is_end_token or self._matcher.is_stopped()
        return tokens

    def _is_tool_call(self) -> bool:
        return is_tool_call(self._request, self.reply.text)

    def _is_in_json(self) -> bool:
        return self._request.schema is not None or self._is_tool_call()

    def _is_in_prose(self) -> bool:
        """Return whether the repetition penalty applies to the next token."""
        if self._is_tool_call():
            return False  # Arguments are mostly copied from the prompt, and a penalty would corrupt the copy.
        return self._request.schema is None or self.reply.string_start is not None


class Sampler:
    """Picks each next token, with temperature, top-p and a repetition penalty."""

    def __init__(self, settings: GenerationSettings, default_temperature: float) -> None:
        self._settings = settings
        self._temperature = default_temperature if settings.temperature is None else settings.temperature
        self._random = torch.Generator()
        seed = self._random.seed() if settings.seed is None else settings.seed
        self._random.manual_seed(seed)
        self._penalized_tokens: set[int] = set()
        self._recent_tokens: list[int] = []

    def record(self, token: int, token_bytes: bytes) -> None:
        """Make `token` subject to the repetition penalty. Digits are exempt, because a penalty would change numbers."""
        self._recent_tokens = [*self._recent_tokens, token][-_LOOP_WINDOW:]
        if not token_bytes.strip().isdigit():
            self._penalized_tokens.add(token)

    def sample(self, scores: torch.Tensor, allowed: bytes, *, penalize: bool) -> int:
        """Return the next token. `allowed` has one byte per token, which is zero if the grammar forbids that token."""
        mask = torch.frombuffer(bytearray(allowed), dtype=torch.uint8)[: len(scores)]
        scores = scores.masked_fill(mask == 0, -torch.inf)
        if penalize and self._settings.repetition_penalty != 1:
            self._penalize_repeats(scores)
            self._penalize_loops(scores)
        if self._temperature < _MIN_TEMPERATURE:
            return int(scores.argmax())
        probabilities, tokens = (scores / self._temperature).softmax(0).sort(descending=True)
        cumulative_before = probabilities.cumsum(0) - probabilities
        nucleus = probabilities[cumulative_before < self._settings.top_p]
        index = torch.multinomial(nucleus, 1, generator=self._random)
        return int(tokens[index])

    def _penalize_repeats(self, scores: torch.Tensor) -> None:
        tokens = torch.tensor(list(self._penalized_tokens), dtype=torch.long)
        penalty = self._settings.repetition_penalty
        scores[tokens] = torch.where(scores[tokens] > 0, scores[tokens] / penalty, scores[tokens] * penalty)

    def _penalize_loops(self, scores: torch.Tensor) -> None:
        """If the recent tokens repeat with some period, penalize the token that would continue the cycle."""
        recent = self._recent_tokens
        if len(recent) < _LOOP_WINDOW:
            return
        for period in range(1, _LOOP_WINDOW // 2 + 1):
            if recent[period:] == recent[:-period]:
                scores[recent[-period]] -= _LOOP_PENALTY
