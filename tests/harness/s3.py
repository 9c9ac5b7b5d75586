"""A real S3 server, SeaweedFS, on loopback. It checks every request's signature and rights."""

import json
import os
import subprocess
import uuid
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from harness import files
from harness.environment import conda
from harness.node import reserve_port, wait_until

BUCKET = "lake"
REGION = "us-east-1"


class Keys(NamedTuple):
    id: str
    secret: str


WRITER = Keys("writer-key-id", "writer-secret-1f0c7a")  # may do anything
READER = Keys("reader-key-id", "reader-secret-9b42d5")  # may read and list


def client(endpoint: str, keys: Keys = WRITER) -> Any:
    """A boto3 client that tries each call once."""
    return boto3.client(
        "s3",
        endpoint_url=endpoint,
        region_name=REGION,
        aws_access_key_id=keys.id,
        aws_secret_access_key=keys.secret,
        config=Config(s3={"addressing_style": "path"}, retries={"total_max_attempts": 1}),
    )


@dataclass
class Place:
    """A prefix in a bucket. Keys that its methods take and give are relative to the prefix."""

    endpoint: str
    client: Any
    bucket: str
    prefix: str

    @property
    def url(self) -> str:
        return f"s3://{self.bucket}/{self.prefix}"

    def environment(self, endpoint: str | None = None, keys: Keys = WRITER) -> dict[str, str]:
        """The standard variables that lead a program here, or to a proxy at `endpoint`."""
        return {
            "AWS_ENDPOINT_URL": endpoint or self.endpoint,
            "AWS_REGION": REGION,
            "AWS_ACCESS_KEY_ID": keys.id,
            "AWS_SECRET_ACCESS_KEY": keys.secret,
        }

    def node_environment(self, endpoint: str | None = None) -> dict[str, str]:
        """Puts a node's tables here. Its clients come straight to the server, with the reader's keys."""
        return self.environment(endpoint) | {
            "TARN_STORAGE": self.url,
            "TARN_S3_CLIENT_ENDPOINT": self.endpoint,
            "TARN_S3_READER_KEY_ID": READER.id,
            "TARN_S3_READER_SECRET": READER.secret,
        }

    def properties(self, keys: Keys = READER) -> dict[str, str]:
        """The same, as the properties of an Iceberg client."""
        return {
            "s3.endpoint": self.endpoint,
            "s3.region": REGION,
            "s3.access-key-id": keys.id,
            "s3.secret-access-key": keys.secret,
            "s3.path-style-access": "true",
        }

    def _listed(self, call: str, member: str, under: str = "") -> list[dict[str, Any]]:
        pages = self.client.get_paginator(call).paginate(Bucket=self.bucket, Prefix=f"{self.prefix}/{under}")
        return [entry for page in pages for entry in page.get(member, [])]

    def objects(self, under: str = "") -> dict[str, int]:
        """Sizes by key."""
        listed = self._listed("list_objects_v2", "Contents", under)
        return {entry["Key"].removeprefix(f"{self.prefix}/"): entry["Size"] for entry in listed}

    def uploads(self) -> list[str]:
        """The keys of multipart uploads that were begun, and neither completed nor aborted."""
        listed = self._listed("list_multipart_uploads", "Uploads")
        return [entry["Key"].removeprefix(f"{self.prefix}/") for entry in listed]

    def get(self, key: str) -> bytes:
        return bytes(self.client.get_object(Bucket=self.bucket, Key=f"{self.prefix}/{key}")["Body"].read())

    def put(self, key: str, content: bytes) -> None:
        self.client.put_object(Bucket=self.bucket, Key=f"{self.prefix}/{key}", Body=content)

    def delete(self, key: str) -> None:
        self.client.delete_object(Bucket=self.bucket, Key=f"{self.prefix}/{key}")

    def clear(self) -> None:
        keys = [{"Key": f"{self.prefix}/{key}"} for key in self.objects()]
        for start in range(0, len(keys), 1000):
            self.client.delete_objects(Bucket=self.bucket, Delete={"Objects": keys[start : start + 1000]})


class S3Server:
    """Runs within a `with` block. Tests get a place in it from the `s3` fixture."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        parts = ("master", "volume", "filer", "s3")
        self._ports = {f"{part}.port{kind}": reserve_port() for part in parts for kind in ("", ".grpc")}
        self._numbers = {flag: port.getsockname()[1] for flag, port in self._ports.items()}
        self.endpoint = f"http://127.0.0.1:{self._numbers['s3.port']}"
        self.client = client(self.endpoint)

    def _write_identities(self) -> Path:
        rights = {WRITER: ["Admin", "Read", "Write", "List", "Tagging"], READER: ["Read", "List"]}
        identities = [
            {
                "name": keys.id,
                "credentials": [{"accessKey": keys.id, "secretKey": keys.secret}],
                "actions": may,
            }
            for keys, may in rights.items()
        ]
        path = self.folder / "identities.json"
        path.write_text(json.dumps({"identities": identities}))
        return path

    def __enter__(self) -> Self:
        self.folder.mkdir(parents=True, exist_ok=True)
        flags = self._numbers | {
            "dir": self.folder,
            "ip": "127.0.0.1",
            "master.peers": "none",  # No election to wait for.
            "master.telemetry": "false",
            "master.volumeSizeLimitMB": 1024,
            "volume.max": 64,
            "volume.minFreeSpace": "100MiB",
            "s3": "true",
            "s3.config": self._write_identities(),
            "s3.domainName": "localhost",  # BUCKET.localhost is then a bucket's host name.
            "s3.iam": "false",
            "s3.port.iceberg": 0,
        }
        command = [f"{conda('s3')}/bin/weed", "server", *(f"-{flag}={to}" for flag, to in flags.items())]
        # It would take keys in the environment for one more identity.
        environment = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}
        environment["WEED_MASTER_VOLUME_GROWTH_COPY_1"] = "1"
        with (self.folder / "log").open("wb") as log:
            self._process = subprocess.Popen(
                command, cwd=self.folder, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=environment
            )
        try:
            wait_until(self._is_ready, timeout=90, what="the S3 server to start")
        except BaseException:
            self.__exit__()
            raise
        files.S3_PROPERTIES.update(self.place().properties(WRITER))
        return self

    def _is_ready(self) -> bool:
        if self._process.poll() is not None:
            raise RuntimeError(f"the S3 server exited:\n{(self.folder / 'log').read_text()[-2000:]}")
        try:
            if not self.client.list_buckets()["Buckets"]:
                self.client.create_bucket(Bucket=BUCKET)
            # The first write makes a volume. Once it has one, it holds writes until it is 15 s old.
            for _ in range(2):
                self.client.put_object(Bucket=BUCKET, Key="ready", Body=b"ready")
        except (BotoCoreError, ClientError):
            return False
        return True

    def __exit__(self, *_: object) -> None:
        files.S3_PROPERTIES.clear()
        self._process.kill()
        self._process.wait()
        for flag, port in self._ports.items():
            port.close()
            # It opens these beside its ports, and has no flag for where some of them go.
            for leftover in Path("/tmp").glob(f"seaweedfs-*-{self._numbers[flag]}.sock"):
                leftover.unlink()

    def place(self) -> Place:
        return Place(self.endpoint, self.client, BUCKET, f"t{uuid.uuid4().hex[:12]}")
