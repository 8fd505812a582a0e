"""A connection whose other end has shown that it knows the token, before it is sent the token."""

import json
import secrets
import select
import time
from http.client import HTTPConnection, HTTPResponse

from graphlemon.domain import tokens

GREETING_SECONDS = 30


class Connection(HTTPConnection):
    auto_open = False  # Once closed it stays closed, because the port may have a new owner.

    def __init__(self, address: str, token: str) -> None:
        super().__init__(address, timeout=GREETING_SECONDS)
        challenge = secrets.token_hex(8)
        try:
            self.connect()
            self.request("GET", f"/api/health?challenge={challenge}")
            proof = json.loads(self.getresponse().read())["proof"]
            if not (self.sock and tokens.same(str(proof), tokens.proof(token, self.port, challenge))):
                raise ConnectionError("something else is listening")
        except BaseException:
            self.close()
            raise
        self.sock.settimeout(None)
        self.opened = time.monotonic()
        self._headers = {"authorization": f"Bearer {token}", "content-type": "application/json"}

    def ask(self, method: str, target: str, body: bytes | None) -> HTTPResponse:
        try:
            self.request(method, target, body, self._headers)
            return self.getresponse()
        except BaseException:
            self.close()
            raise

    def is_open(self) -> bool:
        """Between two requests, all that there can be to read is the end."""
        try:
            return not select.select([self.sock], [], [], 0)[0]
        except (OSError, TypeError, ValueError):  # It has been closed on this side.
            return False
