"""S3 from the usual AWS settings. Each process resolves them itself, so that no secret is passed around.

boto3 alone decides on endpoint, region, proxy and keys. Arrow and delta-rs are told, and look up nothing.
"""

import io
import os
import random
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial
from typing import Any
from urllib.parse import SplitResult, unquote, urlsplit
from urllib.request import getproxies

import pyarrow as pa
from pyarrow import fs

from surglake.storage.upload import Upload, with_md5
from surglake_schemas.errors import StorageError, SurglakeError, UsageError

_AWS_DOMAINS = (".amazonaws.com", ".amazonaws.com.cn", ".api.aws")
_CONNECT_TIMEOUT_S = 5
_READ_TIMEOUT_S = 60
_BUSY_STATUSES = (429, 500, 502, 503, 504)
_LONGEST_PAUSE_S = 10


@dataclass(frozen=True)
class _Patience:
    """How long a request is tried again while the store is busy or down."""

    duration_s: int
    arrow_retries: int
    """Arrow only counts. Its pauses start at 50 ms, and double."""


_OF_A_JOB = _Patience(75, 12)
"""AWS throttles for up to a minute while it makes room for a busy prefix."""
_OF_A_SERVER = _Patience(2, 6)
_patience = _OF_A_JOB


def give_up_quickly() -> None:
    """For a server's processes. Their clients are better served by a prompt 503, and try again themselves."""
    global _patience
    _patience = _OF_A_SERVER


def bucket(name: str) -> "Bucket":
    return _bucket_of_process(name, os.getpid())


@cache
def _bucket_of_process(name: str, pid: int) -> "Bucket":
    """A forked process, such as a DataLoader's worker, must not speak on its parent's connections."""
    return Bucket(name)


class Bucket:
    """A bucket that was there, and accepted our keys, when this process first used it."""

    def __init__(self, name: str) -> None:
        import boto3
        import botocore.session

        self.name, self._endpoint = name, "S3"
        self._filesystem: tuple[object, fs.S3FileSystem] | None = None
        self._has_answered = self._has_conditional_put = self._needs_checksums = False
        with self._explained():
            core = botocore.session.get_session()
            self._session = boto3.Session(botocore_session=core)
            self._ca_bundle = core.get_config_variable("ca_bundle")
            self._endpoint = self._new_client(signature_version=botocore.UNSIGNED).meta.endpoint_url
            is_aws = (urlsplit(self._endpoint).hostname or "").endswith(_AWS_DOMAINS)
            if not is_aws:
                core.get_component("credential_provider").remove("iam-role")
            self._credentials = self._session.get_credentials()
            if self._credentials is None:
                raise SurglakeError(
                    f"There are no credentials for {self._endpoint}: set AWS_ACCESS_KEY_ID and "
                    "AWS_SECRET_ACCESS_KEY, or put them in ~/.aws/credentials"
                )
            self._client = self._new_client()
            region = self._greet().get("x-amz-bucket-region")
            if is_aws and region:
                self._client = self._new_client(region_name=region)
            self._endpoint, self._has_answered = self._client.meta.endpoint_url, True
            self._proxy = _proxy_for(self._endpoint)

    def __reduce__(self) -> tuple[Any, tuple[str]]:
        return bucket, (self.name,)

    def filesystem(self) -> fs.S3FileSystem:
        """For reading. A new one whenever temporary keys have been renewed."""
        keys = self._keys()
        if self._filesystem is None or self._filesystem[0] != (keys, _patience):
            made = fs.S3FileSystem(
                access_key=keys.access_key,
                secret_key=keys.secret_key,
                session_token=keys.token,
                region=self._client.meta.region_name,
                endpoint_override=self._endpoint,
                tls_ca_file_path=self._ca_bundle,
                connect_timeout=_CONNECT_TIMEOUT_S,
                request_timeout=_READ_TIMEOUT_S,
                proxy_options=self._proxy and _arrow_proxy(self._proxy),
                # The standard strategy has one budget for all threads, which throttling soon uses up.
                retry_strategy=fs.AwsDefaultS3RetryStrategy(_patience.arrow_retries),
            )
            self._filesystem = (keys, _patience), made
        return self._filesystem[1]

    def delta_options(self) -> dict[str, str]:
        """The settings as delta-rs names them. They change when temporary keys are renewed."""
        keys = self._keys()
        return {
            "aws_access_key_id": keys.access_key,
            "aws_secret_access_key": keys.secret_key,
            **({"aws_session_token": keys.token} if keys.token else {}),
            **({"certificate_path": self._ca_bundle} if self._ca_bundle else {}),
            "aws_region": self._client.meta.region_name,
            "aws_endpoint_url": self._endpoint,
            "aws_allow_http": str(self._endpoint.startswith("http://")).lower(),
            "connect_timeout": f"{_CONNECT_TIMEOUT_S}s",
            "max_retries": "1000",
            "retry_timeout": f"{_patience.duration_s}s",
            **({"aws_checksum_algorithm": "sha256"} if self._needs_checksums else {}),
            **self._delta_proxy(),
        }

    def create(self, key: str) -> Upload:
        return Upload(partial(self._request, Key=key))

    def open(self, path: str) -> pa.NativeFile:
        if hasattr(self._credentials, "refresh_needed"):
            return pa.PythonFile(_RenewingFile(self, path), "r")
        return self.filesystem().open_input_file(path)

    def require_conditional_put(self, prefix: str) -> None:
        """Delta commits rest on `If-None-Match`. A store that ignores it loses one of two that meet."""
        if self._has_conditional_put:
            return
        where = {"Bucket": self.name, "Key": f"{prefix}_probe-{uuid.uuid4().hex}"}
        with self._explained():
            try:
                self._client.put_object(**where, Body=b"1")
            except self._client.exceptions.ClientError as error:
                if error.response["ResponseMetadata"]["HTTPStatusCode"] != 400:
                    raise
                # Under Object Lock. Elsewhere delta-rs sends none, as some stores refuse its kind.
                self._client.put_object(**where, **with_md5(b"1"))
                self._needs_checksums = True
            try:
                self._client.put_object(**where, **with_md5(b"2"), IfNoneMatch="*")
            except self._client.exceptions.ClientError as error:
                status = error.response["ResponseMetadata"]["HTTPStatusCode"]
                self._has_conditional_put = status == 412
                if status not in (412, 501):
                    raise
            finally:
                self._client.delete_object(**where)
        if not self._has_conditional_put:
            raise SurglakeError(
                f"{self._endpoint} does not honour If-None-Match, so commits could be lost. "
                "Upgrade the store, or keep the lake elsewhere"
            )

    def delete(self, key: str) -> None:
        """Unlike Arrow, this leaves no marker object in the name of the folder."""
        self._request("delete_object", Key=key)

    def abort_uploads(self, prefix: str, min_age_s: float = 0) -> None:
        """A killed writer leaves parts that no listing of objects shows."""
        with self._explained():
            for upload in self._list("list_multipart_uploads", prefix, "Uploads[]"):
                started = upload.get("Initiated")
                if not min_age_s or (started and time.time() - started.timestamp() >= min_age_s):
                    self._client.abort_multipart_upload(
                        Bucket=self.name, Key=upload["Key"], UploadId=upload["UploadId"]
                    )

    def delete_old_versions(self, prefix: str) -> None:
        """A bucket with versioning keeps what was deleted or overwritten."""
        with self._explained():
            if "Status" in self._client.get_bucket_versioning(Bucket=self.name):
                for old in self._list("list_object_versions", prefix, "Versions[?!IsLatest]"):
                    self._client.delete_object(Bucket=self.name, Key=old["Key"], VersionId=old["VersionId"])

    def _request(self, operation: str, **arguments: Any) -> dict[str, Any]:
        with self._explained():
            return dict(getattr(self._client, operation)(Bucket=self.name, **arguments))

    def _delta_proxy(self) -> dict[str, str]:
        if self._proxy:
            return {"proxy_url": self._proxy.geturl()}
        # It reads ALL_PROXY and NO_PROXY in a way of its own, unless it is given a proxy: one never used.
        unused = {"proxy_url": self._endpoint, "proxy_excludes": urlsplit(self._endpoint).hostname or ""}
        return unused if getproxies() else {}

    def _list(self, operation: str, prefix: str, wanted: str) -> list[dict[str, Any]]:
        pages = self._client.get_paginator(operation).paginate(Bucket=self.name, Prefix=prefix)
        return [found for found in pages.search(wanted) if found]

    def _keys(self) -> Any:
        with self._explained():
            return self._credentials.get_frozen_credentials()

    def _new_client(self, **settings: Any) -> Any:
        from botocore.config import Config
        from botocore.handlers import add_expect_header

        config = Config(
            connect_timeout=_CONNECT_TIMEOUT_S,
            read_timeout=_READ_TIMEOUT_S,
            retries={"mode": "standard", "total_max_attempts": 3},
            defaults_mode="legacy",  # `auto` asks instance metadata for the region.
            request_checksum_calculation="when_required",
            max_pool_connections=32,
            **settings,
        )
        client = self._session.client("s3", config=config)
        client.meta.events.register("needs-retry.s3", self._pause_s)
        client.meta.events.unregister("before-call.s3", add_expect_header)  # A round trip for each write.
        return client

    def _pause_s(self, response: Any, attempts: int, request_dict: dict[str, Any], **_: Any) -> float | None:
        """After boto3's own few attempts. A store that has never answered is taken for a wrong address."""
        may_pass = response[0].status_code in _BUSY_STATUSES if response else self._has_answered
        since = request_dict["context"].setdefault("failing_since", time.monotonic())
        if not may_pass or time.monotonic() - since > _patience.duration_s:
            return None
        return random.Random().uniform(0.5, 1) * min(0.1 * 2**attempts, _LONGEST_PAUSE_S)

    def _greet(self) -> dict[str, str]:
        """The headers of a first answer. Keys that may list only one prefix are refused here, yet work."""
        try:
            answer = self._client.list_objects_v2(Bucket=self.name, MaxKeys=1)
        except self._client.exceptions.ClientError as error:
            answer = error.response
            if answer["Error"]["Code"] == "NoSuchBucket":
                raise UsageError(f"{self._endpoint} has no bucket {self.name!r}: create it first") from None
            if answer["Error"]["Code"] != "AccessDenied":
                raise
        return dict(answer["ResponseMetadata"]["HTTPHeaders"])

    @contextmanager
    def _explained(self) -> Iterator[None]:
        from botocore import exceptions

        try:
            yield
        except exceptions.SSLError as error:
            raise SurglakeError(f"{error}\nName a private authority's certificate in AWS_CA_BUNDLE") from None
        except exceptions.ProxyConnectionError:
            raise StorageError(
                f"The proxy for {self._endpoint} does not answer: check HTTP_PROXY and HTTPS_PROXY, or put "
                "the store in NO_PROXY"
            ) from None
        except (exceptions.ConnectionError, exceptions.HTTPClientError):
            raise StorageError(
                f"{self._endpoint} does not answer: check that the store is up, and AWS_ENDPOINT_URL"
            ) from None
        except exceptions.ClientError as error:
            raise StorageError(f"{self._endpoint} refused a request for s3://{self.name}: {error}") from None
        except exceptions.ConfigParseError as error:
            raise UsageError(str(error)) from None
        except (exceptions.BotoCoreError, ValueError) as error:
            raise UsageError(f"Cannot use s3://{self.name} with these AWS settings: {error}") from None


def _proxy_for(endpoint: str) -> SplitResult | None:
    from botocore.utils import get_environ_proxies

    url = get_environ_proxies(endpoint).get(urlsplit(endpoint).scheme)
    return urlsplit(url if "://" in url else f"http://{url}") if url else None


def _arrow_proxy(proxy: SplitResult) -> dict[str, Any]:
    return {
        "scheme": proxy.scheme,
        "host": proxy.hostname,
        "port": proxy.port or (443 if proxy.scheme == "https" else 80),
        "username": unquote(proxy.username or ""),
        "password": unquote(proxy.password or ""),
    }


class _RenewingFile(io.RawIOBase):
    """A file that stays open for hours, such as through an epoch, outlives temporary keys."""

    def __init__(self, source: Bucket, path: str) -> None:
        self._source, self._path = source, path
        self._filesystem = source.filesystem()
        self._file = self._filesystem.open_input_file(path)

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        if (latest := self._source.filesystem()) is not self._filesystem:
            position = self._file.tell()
            self._filesystem, self._file = latest, latest.open_input_file(self._path)
            self._file.seek(position)
        return bytes(self._file.read(None if size < 0 else size))

    def seek(self, offset: int, whence: int = 0) -> int:
        return int(self._file.seek(offset, whence))
