"""TLS for the brokers and the schema registry, and what to change when it fails."""

import ssl

from monitor import outgoing
from monitor.config.kafka import TlsSettings
from monitor.errors import InputError


def context(settings: TlsSettings, section: str) -> ssl.SSLContext:
    try:
        tls = outgoing.accepting_private_authorities(
            ssl.create_default_context(cafile=settings.ssl_cafile)
        )
    except OSError as error:
        raise InputError(
            f"{section}.ssl_cafile: cannot use {settings.ssl_cafile} ({error})"
        ) from None
    if settings.ssl_certfile:
        # Never None, which would make OpenSSL ask for the password on the terminal.
        password = settings.ssl_password.get_secret_value() if settings.ssl_password else ""
        try:
            tls.load_cert_chain(settings.ssl_certfile, settings.ssl_keyfile, password)
        except OSError as error:
            raise InputError(
                f"{section}.ssl_certfile: cannot use {settings.ssl_certfile} ({error}); "
                f"check it, {section}.ssl_keyfile and {section}.ssl_password"
            ) from None
    return tls


def advice(failure: str, settings: TlsSettings, section: str) -> str | None:
    """None where the failure is not about a certificate."""
    if "CERTIFICATE_VERIFY_FAILED" not in failure:
        wanted = "certificate" in failure.lower() or "UNKNOWN_CA" in failure
        return f"it wants a client certificate: check {section}.ssl_certfile" if wanted else None
    if "mismatch" in failure:
        return "reach it by a name that is in its certificate"
    if "expired" in failure or "not yet valid" in failure:
        return "renew its certificate, or correct this machine's clock"
    if settings.ssl_cafile:
        return f"{settings.ssl_cafile} must hold the authority that signed its certificate"
    return f"set {section}.ssl_cafile to the authority that signed its certificate"
