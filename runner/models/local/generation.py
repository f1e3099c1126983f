"""One reply, token by token: the network proposes, the grammar filters, and `ending` may step in."""

from llguidance import LLMatcher

from runner.models.local.background import BackgroundTask
from runner.models.local.chat_template import answer_in, chat, is_call, message_of
from runner.models.local.grammar import grammar
from runner.models.local.model import Network, Reading
from runner.models.local.sampling import Sampler
from runner.models.local.settings import Settings
from runner.models.local.termination import END, PartialReply, json_endings, text_endings
from runner.models.local.token_budget import TokenBudget
from runner.models.protocol import ModelError, Reply, Request, Tokens

_TINY = 450_000_000
_TINY_TARGET = 96
"""A model with fewer parameters than `_TINY` has said all it can by then. A larger one is trusted to stop."""
_TEXT_TEMPERATURE = 0.5


def generate(network: Network, settings: Settings, request: Request, job: BackgroundTask) -> Reply:
    prompt = network.encode(chat(request))
    writer = _Writer(network, settings, request, job)
    unread, said = prompt, 0
    while not writer.ended and writer.draft.tokens < writer.allowance.limit:
        if len(prompt) + writer.draft.tokens >= network.context:
            raise ModelError(
                f"`{network.name}` holds {network.context:,} tokens, too few for a prompt of {len(prompt):,} "
                "and its reply: shorten the prompt, or choose a model with a longer context",
                too_long=True,
            )
        unread = writer.advance(unread)
        if news := answer_in(request, writer.draft.text)[said:]:
            said += len(news)
            job.say(news)
    tokens = Tokens(len(prompt), writer.draft.tokens)
    return Reply(message_of(request, writer.draft.text), tokens, cut_off=writer.clipped or not writer.ended)


class _Writer:
    def __init__(self, network: Network, settings: Settings, request: Request, job: BackgroundTask) -> None:
        target = settings.target_tokens or (_TINY_TARGET if network.size < _TINY else None)
        self.allowance = TokenBudget.of(request, target)
        self.draft = PartialReply()
        self.ended = False
        self.clipped = False
        """Whether a tool's argument was shortened. Such a call must not run."""
        self._network = network
        self._vocabulary = network.vocabulary
        self._request = request
        self._reading = Reading(network, job)
        self._matcher = LLMatcher(self._vocabulary, grammar(request, self.allowance.string), log_level=0)
        self._sampler = Sampler(settings, 0 if request.tools or request.schema is not None else _TEXT_TEMPERATURE)

    def advance(self, unread: list[int]) -> list[int]:
        """Writes the next token and any that the grammar then dictates, and returns those for the network to read."""
        scores = self._reading.scores_after(unread)
        allowed = self._matcher.compute_logit_bias()
        if self._in_json() and self._matcher.is_accepting() and not allowed[int(scores.argmax())]:
            return self._write(self._network.ends[:1])  # it wants a word after a bare number, not more digits
        token = self._sampler.pick(scores, allowed, penalised=self._in_prose())
        written = self._write(self._ending_instead(token) or [token])
        return written if self.ended else written + self._write(self._matcher.compute_ff_tokens())

    def _ending_instead(self, token: int) -> list[int] | None:
        if token in self._network.ends:
            return None
        endings = json_endings if self._in_json() else text_endings
        for ending in endings(self.draft, self._vocabulary.decode_str([token]), self.allowance):
            if ending == END and self._matcher.is_accepting():
                return self._network.ends[:1]
            tokens = self._vocabulary.tokenize_str(ending)
            if tokens and self._matcher.validate_tokens(tokens) == len(tokens):
                self.clipped |= is_call(self._request, self.draft.text)
                return tokens
        return None

    def _write(self, tokens: list[int]) -> list[int]:
        tokens = tokens[: self.allowance.limit - self.draft.tokens]
        for token in tokens:
            self._matcher.consume_token(token)
            if self._matcher.is_error():
                cause = self._matcher.get_error().partition("\n")[0]
                raise ModelError(f"`{self._network.name}` cannot follow this schema ({cause}): simplify it")
            piece = b"" if token in self._network.ends else self._vocabulary.decode_bytes([token])
            if self._in_prose():
                self._sampler.note(token, piece)
            self.draft.add(piece)
            self.ended = token in self._network.ends or self._matcher.is_stopped()
        return tokens

    def _in_json(self) -> bool:
        return self._request.schema is not None or is_call(self._request, self.draft.text)

    def _in_prose(self) -> bool:
        """Arguments are not prose: they are mostly copied, and a penalty would spoil the copy."""
        if is_call(self._request, self.draft.text):
            return False
        return self._request.schema is None or self.draft.string_from is not None
