"""Access control: blocks other web sites, and requires a token unless listening on loopback."""

import ipaddress
import os
import re
import secrets

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from ebll_ros.errors import EbllError

TOKEN_VARIABLE = "EBLL_CONSOLE_TOKEN"
UPLOAD_PATH = "/api/upload"
PHOTO_PATH = "/api/photo"

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self' data:; connect-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'; require-trusted-types-for 'script'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def token_for(host: str) -> str:
    """Return the token that API requests must carry, or "" if none is required.

    EBLL_CONSOLE_TOKEN is used if it is set. Otherwise a loopback `host` needs no token, and any
    other gets a random one.
    """
    given = os.environ.get(TOKEN_VARIABLE, "")
    if given and not re.fullmatch(r"[\w-]{16,}", given, re.ASCII):
        raise EbllError(f"{TOKEN_VARIABLE} must be 16 or more letters, digits, - and _.")
    return given or ("" if _is_loopback(host) else secrets.token_urlsafe(24))


def guard(token: str) -> Middleware:
    """Return middleware that rejects cross-site API requests, and those without the token."""

    @web.middleware
    async def check(request: web.Request, handler: Handler) -> web.StreamResponse:
        headers = request.headers
        host = headers.get("Host", "")
        # Against DNS rebinding: a site can point its own name at this machine, so without a token
        # only a loopback Host is accepted.
        if not (token or _is_loopback(re.sub(r":\d+$", "", host).strip("[]"))):
            raise web.HTTPForbidden(text="Open the console as localhost or 127.0.0.1.")
        # Only the API needs protecting: the static files hold no data from the robot.
        if request.path.startswith("/api/"):
            own_origin = headers.get("Origin") in (None, f"http://{host}", f"https://{host}")
            if not own_origin or headers.get("Sec-Fetch-Site") in ("cross-site", "same-site"):
                raise web.HTTPForbidden(text="Other sites cannot use the console.")
            offered = headers.get("Authorization", "").encode(errors="replace")
            if token and not secrets.compare_digest(offered, f"Bearer {token}".encode()):
                raise web.HTTPUnauthorized(
                    text="Open the address that the console printed, with its #token.",
                    headers={"WWW-Authenticate": "Bearer"},
                )
            # Against cross-site request forgery: an HTML form can send neither this header nor
            # this content type, and another site's script needs a CORS preflight for them.
            if request.path in (UPLOAD_PATH, PHOTO_PATH):
                if "X-Requested-With" not in headers:
                    raise web.HTTPForbidden(text="An upload needs the header X-Requested-With.")
            elif request.method == "POST" and request.content_type != "application/json":
                raise web.HTTPUnsupportedMediaType(text="Send application/json.")
        return await handler(request)

    return check


async def add_headers(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
