"""Making the Hugging Face client trust the certificates that the user gave to `requests`."""

import os
from pathlib import Path


def share_certificates() -> None:
    """That client downloads the models, and reads only OpenSSL's two variables. Call this before it is used."""
    if bundle := os.environ.get("REQUESTS_CA_BUNDLE") or os.environ.get("CURL_CA_BUNDLE"):
        os.environ.setdefault("SSL_CERT_DIR" if Path(bundle).is_dir() else "SSL_CERT_FILE", bundle)
