"""The error for a reply that has no safe reading."""

from runner.models.protocol import ModelError


class UnusableReplyError(ModelError):
    def __init__(self, message: str, *, feedback: str | None = None, quote_reply: bool = True) -> None:
        """`message` is for the user, and `feedback` is for the model."""
        super().__init__(message, transient=True)
        self.feedback = feedback
        self.quote_reply = quote_reply
