"""Converts the result of an MCP tool to a node's value, and to the text and images for a model."""

import json
from base64 import b64decode
from collections.abc import Iterator
from contextlib import suppress

from mcp import types

from runner.json_data import Json, from_json, replace_surrogates, to_text
from runner.messages import Attachment
from runner.tools.images import attach_image
from runner.tools.output_limits import sanitize_json
from runner.tools.protocol import ToolResult

_MIN_BINARY_LENGTH = 16
"""Shorter base64 could occur in ordinary text."""


def convert_result(result: types.CallToolResult, *, unwrap: bool) -> ToolResult:
    """With `unwrap`, the value of `{"result": VALUE}` is VALUE."""
    structured = sanitize_json(result.structured_content)
    if structured is None:
        value = _join_content(result)
    elif unwrap and isinstance(structured, dict) and list(structured) == ["result"]:
        value = structured["result"]
    else:
        value = structured

    lines, images = _describe_content(result.content, structured)
    if structured is not None:
        lines.append(to_text(value))
    text = _remove_binary_data("\n".join(lines), result)
    return ToolResult(value, None if text == to_text(value) else text, tuple(images))


def describe_failure(result: types.CallToolResult) -> str:
    """Return the reason that a failed call gives, or an empty string."""
    text = _join_content(result) or to_text(result.structured_content or "")
    return _remove_binary_data(text, result)


def _join_content(result: types.CallToolResult) -> str:
    return "\n".join(_block_to_text(block) for block in result.content)


def _block_to_text(block: types.ContentBlock) -> str:
    if isinstance(block, types.TextContent):
        text = block.text
    elif isinstance(block, types.ResourceLink):
        text = str(block.uri)
    elif isinstance(block, types.EmbeddedResource):
        text = getattr(block.resource, "text", f"[the binary resource {block.resource.uri} is left out]")
    else:
        text = f"[{block.mime_type} content is left out]"
    return replace_surrogates(text)


def _describe_content(blocks: list[types.ContentBlock], structured: Json) -> tuple[list[str], list[Attachment]]:
    """Return a text for each block that adds something to the structured content, and the images."""
    known = set() if structured is None else {_to_comparable(part) for part in _iter_parts(structured)}
    lines = []
    images: list[Attachment] = []
    for block in blocks:
        media_type, data = _get_binary_data(block)
        text = _block_to_text(block)
        if media_type.lower().startswith("image/"):
            try:
                images.append(attach_image(_decode_image(data), number=len(images) + 1))
                lines.append(f"[image {len(images)} of this result]")
            except ValueError as error:
                lines.append(f"[an image is left out: {error}]")
        elif not known or not _is_repeated(text, known):
            lines.append(text)
    return lines, images


def _iter_parts(value: Json) -> Iterator[Json]:
    """Yield a value and everything in it. Servers repeat the whole as text, or one field, or each item of a list."""
    yield value
    if isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            yield from _iter_parts(child)


def _to_comparable(value: Json) -> str:
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return json.dumps(value, sort_keys=True)


def _is_repeated(text: str, known: set[str]) -> bool:
    if not text.strip() or _to_comparable(text) in known:
        return True
    with suppress(ValueError):
        return _to_comparable(from_json(text)) in known
    return False


def _get_binary_data(block: types.ContentBlock) -> tuple[str, str]:
    """Return a block's media type and its base64, or empty strings if it is text."""
    if isinstance(block, types.ImageContent | types.AudioContent):
        return block.mime_type, block.data
    if isinstance(block, types.EmbeddedResource) and isinstance(block.resource, types.BlobResourceContents):
        return block.resource.mime_type or "", block.resource.blob
    return "", ""


def _decode_image(data: str) -> bytes:
    try:
        return b64decode(data.rpartition(",")[2])  # Some servers send a whole `data:` URL.
    except ValueError as error:
        raise ValueError("its data is not valid base64") from error


def _remove_binary_data(text: str, result: types.CallToolResult) -> str:
    """Remove the copies of binary blocks, which some servers put in their structured content."""
    for block in result.content:
        _, data = _get_binary_data(block)
        if len(data) >= _MIN_BINARY_LENGTH:
            for copy in (data, json.dumps(data)[1:-1]):  # Base64 can have line breaks, which JSON escapes.
                text = text.replace(copy, "[binary data]")
    return text
