"""Images and PDFs as input."""

import base64
import os
import re
from contextlib import suppress
from typing import ClassVar
from urllib.parse import urlsplit

from ail._data.errors import ConfigError
from ail._data.messages import LINKED_IMAGE, Attachment

MAX_BYTES = 32_000_000


def is_url(text: str) -> bool:
    return text.lstrip()[:8].lower().startswith(("http://", "https://"))


def _checked_url(text: str) -> str:
    with suppress(ValueError):
        if urlsplit(url := text.strip()).hostname and url.isprintable():
            return url
    raise ConfigError("An image's URL must name a host, and be on one line.")


class _File(Attachment):
    __slots__ = ()
    _signatures: ClassVar[dict[str, bytes]]

    def __init__(self, source: str | os.PathLike[str] | bytes) -> None:
        if isinstance(source, str) and is_url(source):
            if not isinstance(self, Image):
                raise ConfigError("Only an image can be a URL. Give a PDF's path, or its bytes.")
            super().__init__(LINKED_IMAGE, _checked_url(source))
            return
        if not isinstance(source, bytes | bytearray):
            try:
                with open(os.fspath(source), "rb") as file:
                    source = file.read(MAX_BYTES + 1)
            except (OSError, TypeError, ValueError) as error:
                raise ConfigError(
                    f"{type(self).__name__} takes a file's path, or its bytes: {error}"
                ) from error
        if len(source) > MAX_BYTES:
            raise ConfigError(
                f"The file is larger than {MAX_BYTES} bytes, which no provider takes."
            )
        for media_type, signature in self._signatures.items():
            if re.match(signature, source, re.DOTALL):
                super().__init__(media_type, base64.b64encode(source).decode())
                return
        raise ConfigError(f"The file's content is none of: {', '.join(self._signatures)}.")


class Image(_File):
    """A PNG, JPEG, GIF or WebP image, for a placeholder, as content or as a tool's result.

    Give a path, bytes, or an http(s) URL, which the provider fetches and AIL never does.
    """

    __slots__ = ()
    _signatures: ClassVar = {
        "image/png": rb"\x89PNG\r\n",
        "image/jpeg": rb"\xff\xd8\xff",
        "image/gif": rb"GIF8[79]a",
        "image/webp": rb"RIFF....WEBP",
    }


class PDF(_File):
    """A PDF document, from a path or bytes. Pass it as a placeholder's value, or as content."""

    __slots__ = ()
    _signatures: ClassVar = {"application/pdf": rb".{0,1024}%PDF-"}
