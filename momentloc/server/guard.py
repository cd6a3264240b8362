"""What every request passes before it is routed, so that no route can be left open by mistake."""

from contextlib import suppress
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from momentloc.server import page_routes
from momentloc.server.access import Access, Right, is_loopback
from momentloc.server.responses import refusal

MAX_UPLOAD_BYTES = 20_000_000
TOO_LARGE = f"The request is too large. The limit for a file is {MAX_UPLOAD_BYTES // 10**6} MB."
OPEN_PATHS = ("/health", "/sign-in")
READING_METHODS = ("GET", "HEAD", "OPTIONS")
POLICY = "default-src 'self'; img-src 'self' data:; media-src 'self' blob:; frame-ancestors 'none'"
USUAL_HEADERS = {
    "Content-Security-Policy": POLICY,
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "private, no-cache",
}


class Guard:
    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app = RequestBodyLimitMiddleware(app, max_body_size=MAX_UPLOAD_BYTES)
        self._access = access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return

        async def send_confined(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in USUAL_HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        request = Request(self._as_routed(scope))
        answer = self._refusal(request) or self._app
        await answer(request.scope, receive, send_confined)

    def _as_routed(self, scope: Scope) -> Scope:
        """Without a proxy's prefix, and without empty parameters: a form sends those for the fields that are blank."""
        path = scope["path"]
        if f"{path}/".startswith(f"{self._access.prefix}/"):
            path = path.removeprefix(self._access.prefix)
        filled = [pair for pair in scope["query_string"].split(b"&") if pair.partition(b"=")[2]]
        return {**scope, "path": path, "query_string": b"&".join(filled)}

    def _refusal(self, request: Request) -> Response | None:
        """Also notes in the request what it may do."""
        path = request.scope["path"]
        is_reading = request.method in READING_METHODS
        if not path:  # The page's links are relative, so its address must end in a slash.
            return RedirectResponse(f"{self._access.prefix.rpartition('/')[2]}/?{request.url.query}".rstrip("?"))
        if not self._access.tokens and not is_loopback(_host_name(request)):
            # Another site must not reach us by pointing its own name here.
            return refusal(400, f"With no token, this answers only as localhost. Set {Right.WRITE.value}.")

        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        has_bearer = bool(self._access.tokens) and scheme.lower() == "bearer"
        right = self._access.right_of_token(token.strip()) if has_bearer else self._right_of_browser(request)
        request.state.right = right
        if right is None and path not in OPEN_PATHS:
            if path == "/" and "text/html" in request.headers.get("Accept", ""):
                return page_routes.sign_in_form(request, 401)
            return refusal(
                401, "Give a valid token, as 'Authorization: Bearer TOKEN'. In a browser, reload and sign in."
            )

        # A link from elsewhere may open the page, and nothing more. No other site can make a browser send a bearer.
        opens_page = is_reading and (path in ("/", *OPEN_PATHS) or path.startswith("/static/"))
        if _is_from_other_site(request) and not (opens_page or has_bearer):
            return refusal(403, "Requests from other sites are refused. A proxy must pass on the Host header.")
        if right is Right.READ and not is_reading and path not in ("/sign-in", "/sign-out"):
            return refusal(403, "This token may only read.")
        if int(request.headers.get("Content-Length", 0)) > MAX_UPLOAD_BYTES:  # Starlette would not answer in JSON.
            return refusal(413, TOO_LARGE)
        return None

    def _right_of_browser(self, request: Request) -> Right | None:
        if not self._access.tokens:
            return Right.WRITE
        return self._access.right_of_cookie(request.cookies.get(self._access.cookie_name, ""))


def _host_name(request: Request) -> str:
    with suppress(ValueError):
        return urlsplit(f"//{request.headers.get('Host', '')}").hostname or ""
    return ""


def _is_from_other_site(request: Request) -> bool:
    """Browsers say so themselves, except over plain HTTP to another machine. There, the origin must be the host."""
    if site := request.headers.get("Sec-Fetch-Site"):
        return site not in ("none", "same-origin")
    origin = request.headers.get("Origin")
    own_hosts = request.headers.get("Host"), request.headers.get("X-Forwarded-Host")
    return origin is not None and origin.partition("://")[2] not in own_hosts
