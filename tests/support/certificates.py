"""A private authority, and certificates for this machine."""

from tests.support.peers import program, run


def issue(folder):
    """The settings that name an authority, and a certificate of its own with the key."""
    folder.mkdir(exist_ok=True)
    new = [program("openssl"), "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", 30]
    run(
        *new,
        "-subj",
        "/CN=Authority",
        "-keyout",
        "ca.key",
        "-out",
        "ca.crt",
        cwd=folder,
        check=True,
    )
    names = "subjectAltName=IP:127.0.0.1,DNS:localhost"
    run(
        *(*new, "-subj", "/CN=localhost", "-CA", "ca.crt", "-CAkey", "ca.key", "-addext", names),
        *("-addext", "basicConstraints=CA:FALSE", "-keyout", "tls.key", "-out", "tls.crt"),
        cwd=folder,
        check=True,
    )
    return {
        "tls_ca": folder / "ca.crt",
        "tls_certificate": folder / "tls.crt",
        "tls_key": folder / "tls.key",
    }
