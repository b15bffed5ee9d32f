"""Writing a file to S3 through boto3.

Arrow's own writer keeps the keys that it was opened with, and sends `aws-chunked` bodies with a checksum
trailer. Several stores refuse those, and a careless one saves the framing as part of the file.
"""

import base64
import hashlib
import io
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from surglake_schemas.errors import SurglakeError

PART_BYTES = 16 * 2**20
"""S3 takes 10,000 parts, which makes 167 GB."""


def with_md5(body: bytes) -> dict[str, Any]:
    """The one checksum that every store takes. A bucket with Object Lock insists on one."""
    digest = hashlib.md5(body, usedforsecurity=False).digest()
    return {"Body": body, "ContentMD5": base64.b64encode(digest).decode()}


class Upload(io.RawIOBase):
    """The file appears when its `with` block ends well. `request(operation, **arguments)` names its key."""

    def __init__(self, request: Callable[..., dict[str, Any]]) -> None:
        self._request = request
        self._held, self._size = bytearray(), 0
        self._upload: dict[str, str] = {}
        self._parts: list[dict[str, Any]] = []

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._size

    def write(self, data: Any) -> int:
        before = len(self._held)
        self._held += memoryview(data)
        self._size += (written := len(self._held) - before)
        while len(self._held) > PART_BYTES:
            self._send_part()
        return written

    def __exit__(self, error_type: type[BaseException] | None, *_: Any) -> None:
        try:
            if error_type is None:
                self._finish()
        finally:
            self.close()
            if self._upload:
                with suppress(SurglakeError):  # `optimize` clears what a store that is down has kept.
                    self._request("abort_multipart_upload", **self._upload)

    def _send_part(self) -> None:
        self._upload = self._upload or {"UploadId": self._request("create_multipart_upload")["UploadId"]}
        part, body = {"PartNumber": len(self._parts) + 1}, with_md5(bytes(self._held[:PART_BYTES]))
        self._parts.append(
            {**part, "ETag": self._request("upload_part", **self._upload, **part, **body)["ETag"]}
        )
        del self._held[:PART_BYTES]

    def _finish(self) -> None:
        if not self._upload:  # A small file takes one request, not three.
            self._request("put_object", **with_md5(bytes(self._held)))
            return
        self._send_part()
        self._request("complete_multipart_upload", **self._upload, MultipartUpload={"Parts": self._parts})
        self._upload = {}
