"""Settings, secrets, proxies and TLS. No test here names another machine to anything that could connect."""

import base64
import socket
import ssl
from socketserver import ThreadingTCPServer

import pytest

from pcadtool.delivery import Archive, UnreachableError
from pcadtool.errors import UsageError
from tests.delivery.small import certificate, server_context, written
from tests.support.archive import Pacs
from tests.support.orthanc import relay
from tests.support.running import run

PASSWORD, TOKEN = {"USER": "user", "PASSWORD": "secret"}, {"TOKEN": "secret"}
OURS = ("-addext", "subjectAltName=IP:127.0.0.1")


@pytest.fixture
def use(monkeypatch):
    def use(settings):
        for name, value in settings.items():
            monkeypatch.setenv(f"PCADTOOL_SEND_{name}", str(value))

    return use


@pytest.fixture
def _offline(monkeypatch):
    for name in ("socket", "getaddrinfo", "gethostbyname"):
        monkeypatch.setattr(socket, name, lambda *_, **__: pytest.fail("the network was used"))


@pytest.mark.usefixtures("_offline")
@pytest.mark.parametrize(
    ("target", "settings"),
    [
        ("http://pacs.invalid/dicom-web", PASSWORD),
        ("http://192.0.2.1/dicom-web", TOKEN),
        ("HTTP://127.0.0.1.invalid/", TOKEN | {"INSECURE": "0"}),
        ("http://localhost.invalid/", TOKEN | {"INSECURE": "false"}),
        ("dicom://PACS@pacs.invalid", PASSWORD),
        ("http://127.0.0.1/", TOKEN | {"PROXY": "http://proxy.invalid:3128"}),
        ("http://pacs.invalid/", TOKEN | {"PROXY": "http://127.0.0.1:3128"}),
        ("https://pacs.invalid/", {"PROXY": "http://me:secret@proxy.invalid:3128"}),
    ],
)
def test_secrets_do_not_leave_the_machine_in_the_clear(target, settings, use):
    use(settings)
    with pytest.raises(UsageError, match=r"unencrypted; use TLS.*PCADTOOL_SEND_INSECURE") as caught:
        Archive.parse(target)
    assert "secret" not in str(caught.value)
    use({"INSECURE": "1"})
    assert "secret" not in repr(Archive.parse(target))


@pytest.mark.usefixtures("_offline")
@pytest.mark.parametrize(
    ("target", "settings"),
    [
        ("https://pacs.invalid/", TOKEN | {"PROXY": "proxy.invalid:3128"}),
        ("dicoms://PACS@pacs.invalid", PASSWORD),
        ("dicom://PACS@pacs.invalid", TOKEN | {"USER": "user"}),
        ("http://pacs.invalid/", {}),
        ("http://localhost:8042/", PASSWORD),
        ("http://[::1]:8042/", TOKEN),
        ("dicom://PACS@127.0.0.2", PASSWORD),
    ],
)
def test_what_exposes_no_secret_is_allowed(target, settings, use):
    use(settings)
    assert not Archive.parse(target).settings.exposed_to()


@pytest.mark.usefixtures("_offline")
@pytest.mark.parametrize(
    ("target", "settings", "named"),
    [
        ("dicom://PACS@127.0.0.1", {"AET": "A" * 17}, "PCADTOOL_SEND_AET"),
        ("dicom://PACS@127.0.0.1", {"AET": "RÖNTGEN"}, "PCADTOOL_SEND_AET"),
        ("dicom://PACS@127.0.0.1", {"AET": "  "}, "PCADTOOL_SEND_AET"),
        ("dicom://A%5CB@127.0.0.1", {}, "AE title"),
        ("dicom://127.0.0.1", {}, "AE title"),
        ("dicom://PACS@127.0.0.1:99999", {}, "address"),
        ("http://a..invalid/", {}, "address"),
        ("http://me:secret@127.0.0.1/", {}, "PCADTOOL_SEND_PASSWORD"),
        ("http://127.0.0.1/", {"TIMEOUT": "nan"}, "PCADTOOL_SEND_TIMEOUT"),
        ("http://127.0.0.1/", {"TIMEOUT": "-1"}, "PCADTOOL_SEND_TIMEOUT"),
        ("http://127.0.0.1/", {"TOKEN": "secret\nsecret"}, "PCADTOOL_SEND_TOKEN"),
        ("http://127.0.0.1/", {"TOKEN_FILE": "/nonexistent"}, "PCADTOOL_SEND_TOKEN_FILE"),
        ("http://127.0.0.1/", {"PROXY": "socks5://me:secret@127.0.0.1"}, "PCADTOOL_SEND_PROXY"),
        ("http://127.0.0.1/", {"INSECURE": "perhaps"}, "PCADTOOL_SEND_INSECURE"),
    ],
)
def test_a_bad_setting_is_one_line_before_any_work(target, settings, named, use):
    use(settings)
    done = run("send", "--check", "--to", target)
    (line,) = done.err.splitlines()
    assert done.status == 2
    assert named in line
    assert "secret" not in line


def test_only_our_own_variable_names_a_proxy(folder, tmp_path, use, monkeypatch):
    (tmp_path / "netrc").write_text("machine 127.0.0.1 login user password secret\n")
    with Pacs("http") as pacs, Pacs("http") as proxy:
        for name in ("http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{proxy.port}")
        for name, value in {"no_proxy": "", "NO_PROXY": "", "NETRC": str(tmp_path / "netrc")}.items():
            monkeypatch.setenv(name, value)
        Archive.parse(pacs.target, ["sr"]).deliver(folder)
        ((_, _, headers),) = pacs.requests
        assert (proxy.requests, headers["Authorization"]) == ([], None)
        use({"PROXY": f"http://me:pass%21@127.0.0.1:{proxy.port}"})
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        Archive.parse(pacs.target, ["map"]).deliver(folder)
    ((_, path, headers),) = proxy.requests
    assert (path, len(pacs.requests)) == (f"{pacs.target}/studies", 1)
    assert headers["Proxy-Authorization"] == f"Basic {base64.b64encode(b'me:pass!').decode()}"


def test_tls_goes_through_the_proxy_as_a_tunnel(folder, tmp_path, use):
    asked, paths = [], certificate(tmp_path, "pacs", *OURS)

    def tunnel(connection):
        with connection.makefile("rb", buffering=0) as lines:
            asked.extend(iter(lines.readline, b"\r\n"))
        connection.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        return connection

    with Pacs("http", tls=server_context(paths)) as pacs:
        place = ("127.0.0.1", pacs.port)
        with relay(ThreadingTCPServer, ("127.0.0.1", 0), lambda: socket.create_connection(place), tunnel) as proxy:
            use(TOKEN | {"CA": paths[0], "PROXY": f"127.0.0.1:{proxy.server_address[1]}"})
            Archive.parse(pacs.target).deliver(folder)
            proxy.shutdown()
    assert pacs.uids == written(folder)
    assert asked[0].startswith(f"CONNECT 127.0.0.1:{pacs.port} ".encode())
    assert b"secret" not in b"".join(asked)
    with pytest.raises(UnreachableError, match=r"the proxy 127\.0\.0\.1 cannot be reached \(Connection refused"):
        Archive.parse(pacs.target).check()


def test_logins_and_our_title_arrive(use, tmp_path):
    (tmp_path / "password").write_bytes("\ufeffsécret\r\n".encode())
    use({"USER": "user", "PASSWORD_FILE": tmp_path / "password", "AET": "OURS"})
    with Pacs() as pacs, Pacs("http") as web:
        Archive.parse(pacs.target).check()
        Archive.parse(web.target).check()
        use({"TOKEN": "token"})
        Archive.parse(web.target).check()
    (caller,) = pacs.requests
    assert (caller.primitive.calling_ae_title, caller.user_identity.secondary_field) == ("OURS", "sécret".encode())
    basic = base64.b64encode("user:sécret".encode()).decode()
    assert [headers["Authorization"] for *_, headers in web.requests] == [f"Basic {basic}", "Bearer token"]


def test_tls_failures_name_their_cause(protocol, folder, tmp_path, use):
    def cause(target):
        with pytest.raises(UnreachableError) as caught:
            Archive.parse(target).deliver(folder)
        return str(caught.value)

    good, other = certificate(tmp_path, "good", *OURS), certificate(tmp_path, "other")
    with Pacs(protocol, tls=server_context(other)) as pacs:
        use({"CA": other[0]})
        assert "use a name that the certificate lists" in cause(pacs.target)
    context = server_context(good)
    context.verify_mode = ssl.CERT_REQUIRED
    context.load_verify_locations(other[0])
    with Pacs(protocol, tls=context) as pacs:
        assert "not trusted (self-signed certificate); set PCADTOOL_SEND_CA" in cause(pacs.target)
        use({"CA": good[1]})
        assert "PCADTOOL_SEND_CA cannot be loaded" in cause(pacs.target)
        use({"CA": good[0]})
        cause(pacs.target)
        assert not pacs.offered
        use({"CERTIFICATE": other[0], "KEY": other[1]})
        Archive.parse(pacs.target).deliver(folder)
    assert pacs.uids == written(folder)


def test_the_strict_checks_of_newer_pythons_are_named(protocol, folder, tmp_path, use, monkeypatch):
    def strict(*arguments, create=ssl.create_default_context, **options):
        context = create(*arguments, **options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT  # the default from 3.13
        return context

    monkeypatch.setattr(ssl, "create_default_context", strict)
    issuer = certificate(tmp_path, "issuer")  # without a key usage, as `openssl req -x509` makes it
    server = certificate(tmp_path, "server", *OURS, "-CA", issuer[0], "-CAkey", issuer[1])
    use({"CA": issuer[0]})
    with Pacs(protocol, tls=server_context(server)) as pacs:
        done = run("send", folder, "--to", pacs.target)
    assert done.status == 1
    assert "(CA cert does not include key usage extension); since 3.13, Python demands" in done.err
