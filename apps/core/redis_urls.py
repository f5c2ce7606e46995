"""One address of Redis for both of our clients, Celery and redis-py, which read TLS options differently."""

from urllib.parse import parse_qsl, urlencode, urlsplit


def checking_certificates(url: str) -> str:
    """Unless the address says otherwise. Celery alone would check none, and redis-py refuses its `CERT_REQUIRED`."""
    parts = urlsplit(url)
    if parts.scheme != "rediss":
        return url
    options = dict(parse_qsl(parts.query))
    options["ssl_cert_reqs"] = options.get("ssl_cert_reqs", "required").lower().removeprefix("cert_")
    if options["ssl_cert_reqs"] != "none":
        options.setdefault("ssl_check_hostname", "true")
    return parts._replace(query=urlencode(options)).geturl()
