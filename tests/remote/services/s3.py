"""An S3 server: moto."""

import sys
from contextlib import contextmanager

import boto3

from .daemons import HOST, answers, daemon, free_port

BUCKET = "kitaru"
REGION = "us-east-1"
KEY = "testing"


class S3:
    def __init__(self, url):
        self.url = url
        # With these, no AWS client looks for credentials or an endpoint anywhere else.
        self.env = {
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": KEY,
            "AWS_DEFAULT_REGION": REGION,
            "AWS_ENDPOINT_URL": url,
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        self.client = boto3.client(
            "s3", REGION, endpoint_url=url, aws_access_key_id=KEY, aws_secret_access_key=KEY
        )

    def store(self, prefix, url=None):
        """The flavor and configuration of an artifact store. `url` is that of a proxy."""
        return "s3", {"path": f"s3://{BUCKET}/{prefix}", "client_kwargs": {"endpoint_url": url or self.url}}

    def objects(self, prefix):
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=BUCKET, Prefix=f"{prefix}/")
        keys = [item["Key"] for page in pages for item in page.get("Contents", ())]
        return {key: self.client.get_object(Bucket=BUCKET, Key=key)["Body"].read() for key in keys}


@contextmanager
def s3_server(folder):
    port = free_port()
    s3 = S3(f"http://{HOST}:{port}")
    argv = [sys.executable, "-m", "moto.server", "-H", HOST, "-p", port]
    with daemon(argv, folder / "s3.log", lambda: answers(s3.url)):
        s3.client.create_bucket(Bucket=BUCKET)
        yield s3
