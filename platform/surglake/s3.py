"""S3 access from the usual AWS settings, resolved in each process so that no secret is passed around."""

from functools import cache

from pyarrow import fs

from surglake_schemas.errors import SurglakeError


def delta_options() -> dict[str, str]:
    """The settings as delta-rs names them."""
    import boto3

    session = boto3.Session()
    credentials = session.get_credentials()
    if credentials is None:
        raise SurglakeError(
            "No S3 credentials: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE"
        )
    keys, client = credentials.get_frozen_credentials(), session.client("s3")
    options = {
        "aws_access_key_id": keys.access_key,
        "aws_secret_access_key": keys.secret_key,
        "aws_session_token": keys.token,
        "aws_region": client.meta.region_name,
        "aws_endpoint_url": client.meta.endpoint_url,
        "aws_allow_http": "true",
    }
    return {name: value for name, value in options.items() if value}


@cache
def filesystem() -> fs.S3FileSystem:
    options = delta_options()
    return fs.S3FileSystem(
        access_key=options["aws_access_key_id"],
        secret_key=options["aws_secret_access_key"],
        session_token=options.get("aws_session_token"),
        region=options["aws_region"],
        endpoint_override=options["aws_endpoint_url"],
    )
