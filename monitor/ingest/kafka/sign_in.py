"""kafka-python's options for each SASL mechanism, and what to change when a broker refuses."""

from typing import Any

from monitor.config.kafka import KafkaSettings
from monitor.errors import InputError
from monitor.ingest.kafka.internals import TokenProvider
from monitor.ingest.kafka.oauth import access_tokens


def options(settings: KafkaSettings) -> dict[str, Any]:
    """Gets the credentials first, since the library would report their lack as a timeout."""
    chosen: dict[str, Any] = {"sasl_mechanism": settings.sasl_mechanism}
    if settings.sasl_mechanism == "AWS_MSK_IAM":
        _require_aws_credentials()
    elif settings.sasl_mechanism == "OAUTHBEARER":
        tokens = access_tokens(settings)
        tokens.current()
        provider = TokenProvider(tokens.current, settings.oauth_extensions)
        chosen["sasl_oauth_token_provider"] = provider
    elif settings.sasl_password:
        chosen["sasl_plain_username"] = settings.sasl_username
        chosen["sasl_plain_password"] = settings.sasl_password.get_secret_value()
    return chosen


def after_refusal(settings: KafkaSettings) -> str:
    """Returns the advice."""
    if settings.sasl_mechanism == "AWS_MSK_IAM":
        return "allow this AWS identity kafka-cluster:Connect, and check AWS_DEFAULT_REGION"
    if settings.sasl_mechanism == "OAUTHBEARER":
        access_tokens(settings).refused()
        return (
            "the broker does not take the token: check kafka.oauth_scope, kafka.oauth_audience, "
            "kafka.oauth_extensions and kafka.sasl_mechanism"
        )
    return "check kafka.sasl_username, kafka.sasl_password and kafka.sasl_mechanism"


def _require_aws_credentials() -> None:
    try:
        from botocore.exceptions import BotoCoreError, ClientError
        from botocore.session import Session
    except ImportError:
        raise InputError("AWS_MSK_IAM needs botocore: install ragmon with the extra msk") from None
    try:
        session = Session()
        if not session.get_config_variable("region"):
            raise InputError("AWS_MSK_IAM needs the cluster's region: set AWS_DEFAULT_REGION")
        if not (credentials := session.get_credentials()):
            raise InputError(
                "AWS_MSK_IAM found no AWS credentials: give this machine or pod a role, "
                "or set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
            )
        credentials.get_frozen_credentials()
    except (BotoCoreError, ClientError) as error:
        raise InputError(f"AWS_MSK_IAM cannot get AWS credentials: {error}") from None
