"""Who may talk to the hub. The API runs code, so a web page or another local user must not reach it."""

import re
from urllib.parse import urlencode

from fastapi import Response
from fastapi.requests import HTTPConnection
from fastapi.responses import HTMLResponse, RedirectResponse

from graphlemon.api.errors import is_api
from graphlemon.domain import tokens
from graphlemon.domain.errors import refusal_with_status

LOOPBACK = ("localhost", "127.0.0.1", "::1")
OPEN_PATH = "/api/health"
COOKIE_SECONDS = 30 * 24 * 3600
# What a page on any site can send without the browser asking us first.
FORM_TYPES = ("application/x-www-form-urlencoded", "multipart/form-data", "text/plain")
_AUTHORITY = re.compile(r"(?:\[(?P<ipv6>[0-9a-f:.]+)\]|(?P<name>[a-z0-9._-]+))(?::(?P<port>[0-9]{1,5}))?")
# The link is for one who came from another site: the browser held the cookie back, and sends it from here.
SIGNED_OUT = """<!doctype html>
<html lang="en">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<title>Signed out · graphlemon</title>
<main style="font: 16px/1.5 system-ui, sans-serif; max-width: 30em; margin: 20vh auto; padding: 0 1em">
<h1>You are signed out</h1>
<p>Run <code>graphlemon open</code> in a terminal. It signs this browser in, and prints a link that does.</p>
<p>If you came by a link and were signed in before, <a href="">try again</a>.</p>
</main>
"""


def admit(connection: HTTPConnection, token: str | None, allowed_hosts: list[str]) -> Response | None:
    """Raises a refusal, or returns a browser's way in (a redirect or a page), or None to go on."""
    headers, path = connection.headers, connection.scope["path"]
    _refuse_other_sites(connection, [name.lower() for name in allowed_hosts])
    if token is not None and path != OPEN_PATH and (way_in := _ask_for_token(connection, token)):
        return way_in
    is_form = not _reads(connection) and headers.get("content-type", "").lower().startswith(FORM_TYPES)
    if is_form and ("origin" not in headers or is_api(path)):
        message = "Form posts are refused. Send JSON, with `Content-Type: application/json`."
        raise refusal_with_status(415, message, code="UNSUPPORTED_MEDIA_TYPE")
    return None


def _refuse_other_sites(connection: HTTPConnection, allowed_hosts: list[str]) -> None:
    host = connection.headers.get("host", "").lower()
    names = (*LOOPBACK, *(_split(each)[0] for each in allowed_hosts), *(connection.scope.get("server") or ()))
    if not (name := _split(host)[0]) or name not in names:
        message = f"This hub does not answer to the host {host!r}. Add it to `allowed_hosts` in config.toml."
        raise refusal_with_status(403, message, code="FOREIGN_HOST")
    if (origin := connection.headers.get("origin")) is not None:
        authority = origin.lower().partition("://")[2]
        # Behind a proxy that rewrites Host, only the setting says which origin is ours.
        if not authority or authority not in (host, *allowed_hosts):
            raise refusal_with_status(403, "Requests from other sites are refused.", code="FOREIGN_ORIGIN")


def _ask_for_token(connection: HTTPConnection, token: str) -> Response | None:
    """It may come as a header, in a link, or as the cookie that a link was traded for."""
    headers = connection.headers
    scheme, _, bearer = headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer" and tokens.same(bearer.strip(), token):
        return None
    is_page = _reads(connection) and not is_api(connection.scope["path"])
    # Browsers share one jar between the ports of a host.
    cookie = f"graphlemon_{_split(headers['host'].lower())[1] or 80}"
    if tokens.same(connection.query_params.get("token"), token):
        return _sign_in(connection, cookie, token) if is_page else None
    if tokens.same(connection.cookies.get(cookie), tokens.cookie_value(token)):
        if _reads(connection) or "origin" in headers:
            return None
        message = "A change made with the session cookie must carry this hub's own Origin."
        raise refusal_with_status(403, message, code="FOREIGN_ORIGIN")
    if is_page and headers.get("accept", "").startswith("text/html"):
        return HTMLResponse(SIGNED_OUT, 401, {"www-authenticate": "Bearer"})
    message = (
        "This hub needs its token. Run `graphlemon open` for the console, or send "
        "`Authorization: Bearer $(graphlemon token)`."
    )
    raise refusal_with_status(401, message, code="UNAUTHORIZED")


def _reads(connection: HTTPConnection) -> bool:
    """Opening a WebSocket does not count."""
    return connection.scope.get("method") in ("GET", "HEAD")


def _split(authority: str) -> tuple[str, str | None]:
    found = _AUTHORITY.fullmatch(authority)
    return (found["ipv6"] or found["name"], found["port"]) if found else ("", None)


def _sign_in(connection: HTTPConnection, cookie: str, token: str) -> Response:
    # One leading slash, or the browser would read the path as another site.
    path = "/" + connection.scope["path"].lstrip("/\\")
    rest = urlencode([pair for pair in connection.query_params.multi_items() if pair[0] != "token"])
    response = RedirectResponse(f"{path}?{rest}" if rest else path, 303)
    response.set_cookie(cookie, tokens.cookie_value(token), COOKIE_SECONDS, httponly=True, samesite="strict")
    return response
