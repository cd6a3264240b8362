"""The page, signing in and out, and the check of health. Every link is relative, so that a proxy may move them all."""

from urllib.parse import parse_qs

import jinja2
from fastapi import APIRouter, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse

from momentloc.server.access import Access
from momentloc.server.answers import HealthAnswer

routes = APIRouter()
templates = jinja2.Environment(loader=jinja2.PackageLoader(__package__), autoescape=True)

SIGNED_IN_SECONDS = 30 * 24 * 3600
MAX_FORM_BYTES = 10_000
# The form has its style within it, since no other file may be fetched before signing in.
FORM_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; form-action 'self'; frame-ancestors 'none'"


@routes.get("/health", tags=["service"])
async def check_health() -> HealthAnswer:
    """Answer while the server is up, however busy its searches are. It needs no token."""
    return HealthAnswer(status="ok")


@routes.get("/", include_in_schema=False)
def show_page() -> Response:
    return HTMLResponse(templates.get_template("page.html").render(static="static"))


@routes.get("/static/index.html", include_in_schema=False)
def show_page_by_its_file_name() -> Response:
    """Released programs may ask for it by this name."""
    return HTMLResponse(templates.get_template("page.html").render(static="."))


@routes.get("/sign-in", include_in_schema=False)
def show_sign_in(request: Request) -> Response:
    return sign_in_form(request, 200) if request.app.state.access.tokens else _to_page(request)


@routes.post("/sign-in", include_in_schema=False, max_body_size=MAX_FORM_BYTES)
async def sign_in(request: Request) -> Response:
    access: Access = request.app.state.access
    [token, *_] = parse_qs((await request.body()).decode(errors="replace")).get("token", [""])
    right = access.right_of_token(token.strip())
    if not right:
        return sign_in_form(request, 401, "That is not this server's token.")
    answer = _to_page(request)
    _set_cookie(answer, request, access.cookie_for(right), SIGNED_IN_SECONDS)
    return answer


@routes.post("/sign-out", include_in_schema=False)
def sign_out(request: Request) -> Response:
    answer = _to_page(request)
    _set_cookie(answer, request, "", 0)
    return answer


def sign_in_form(request: Request, status: int, problem: str = "") -> Response:
    """It keeps the address's query, so that a link to a moment leads there after signing in."""
    page = templates.get_template("sign_in.html").render(query=request.url.query, problem=problem)
    headers = {"Content-Security-Policy": FORM_POLICY} | ({"WWW-Authenticate": "Bearer"} if status == 401 else {})
    return HTMLResponse(page, status, headers)


def _to_page(request: Request) -> Response:
    return RedirectResponse(f"./?{request.url.query}".removesuffix("?"), 303)


def _set_cookie(answer: Response, request: Request, value: str, seconds: int) -> None:
    """With no path, a browser confines it to the folder of this address, which is a proxy's prefix."""
    is_https = request.headers.get("X-Forwarded-Proto") == "https" or request.headers.get("Origin", "").startswith(
        "https:"
    )
    name = request.app.state.access.cookie_name
    answer.set_cookie(name, value, seconds, path=None, secure=is_https, httponly=True, samesite="lax")
