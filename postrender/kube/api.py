"""HTTP to the API server, with retries and a memory of its answers."""

import json
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.client import HTTPConnection, HTTPException, HTTPResponse
from itertools import count
from typing import NamedTuple
from urllib.parse import urlencode

from postrender import __version__
from postrender.config.settings import call_timeout
from postrender.errors import Error
from postrender.kube.errors import ApiError, Reason, classify
from postrender.kube.proxy import Proxy, no_answer
from postrender.manifest.pointer import Object

JSON = "application/json"
# How often a request is sent. POSTRENDER_CALL_TIMEOUT limits them all.
_ATTEMPTS = {Reason.THROTTLED: 100, Reason.UNREACHABLE: 6, Reason.SERVER_ERROR: 6, Reason.WEBHOOK_DOWN: 2}
_OUTCOME_UNKNOWN = (Reason.UNREACHABLE, Reason.SERVER_ERROR)
_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 5.0
_PASSING = (Reason.THROTTLED, Reason.UNREACHABLE, Reason.SERVER_ERROR)
_QUESTIONS = ("/apis/authorization.k8s.io/", "/apis/authentication.k8s.io/")  # a POST to these changes nothing


class Request(NamedTuple):
    doing: str  # for an error, after "cannot"
    verb: str
    path: str
    query: dict[str, str] | None = None
    body: Object | None = None
    content_type: str = JSON
    accept: str = JSON

    @property
    def is_dry_run(self) -> bool:
        return "dryRun" in (self.query or ())


class _SocketConnection(HTTPConnection):
    def __init__(self, path: str, timeout: float) -> None:
        super().__init__("localhost", timeout=timeout)
        self._path = path

    def connect(self) -> None:
        self.sock = socket.socket(socket.AF_UNIX)
        self.sock.settimeout(self.timeout)
        self.sock.connect(self._path)


class Api:
    """Threads may share it. `debug` gets a line for each call, which never holds a value."""

    def __init__(self, proxy: Callable[[], Proxy], debug: Callable[[str], None]) -> None:
        """`proxy` starts it if need be, and raises MissingProgram if there is no kubectl."""
        self._proxy = proxy
        self._debug = debug
        self._lock = threading.Lock()
        self._local = threading.local()

    def send(self, request: Request) -> Object:
        deadline = time.monotonic() + call_timeout()
        if not hasattr(self._local, "http"):
            self._local.http = self._connect(call_timeout())
        may_have_deleted = False
        for attempt in count(1):
            pause = min(_FIRST_PAUSE * 2 ** (attempt - 1), _LONGEST_PAUSE)
            try:
                response = self._exchange(self._local.http, request)
                body = response.read()
                if response.status < 300:
                    return dict(json.loads(body))
                error = classify(request.doing, response.status, body)
                if (asked := response.getheader("Retry-After", "")).isdecimal():
                    pause = float(asked)
            except TimeoutError:
                self._local.http.close()
                raise Error(no_answer("the API server")) from None
            except (OSError, HTTPException, ValueError):
                self._local.http.close()
                error = ApiError(request.doing, Reason.UNREACHABLE)
            if may_have_deleted and error.reason is Reason.NOT_FOUND:  # it worked, and only its answer was lost
                return {}
            may_have_deleted |= request.verb == "DELETE" and not request.is_dry_run and error.reason in _OUTCOME_UNKNOWN
            if attempt >= _ATTEMPTS.get(error.reason, 1) or time.monotonic() + pause > deadline:
                break
            time.sleep(pause)
        raise error

    def _connect(self, timeout: float) -> HTTPConnection:
        with self._lock:
            proxy = self._proxy()
            proxy.wait_until_it_listens()
        return _SocketConnection(proxy.socket, timeout)

    def _exchange(self, http: HTTPConnection, request: Request) -> HTTPResponse:
        headers = {"Accept": request.accept, "Content-Type": request.content_type}
        body = None if request.body is None else json.dumps(request.body, ensure_ascii=False).encode(errors="replace")
        url = f"{request.path}?{urlencode(request.query)}" if request.query else request.path
        started, outcome = time.monotonic(), "no answer"
        try:
            http.request(request.verb, url, body, headers | {"User-Agent": f"postrender/{__version__}"})
            response = http.getresponse()
            outcome = str(response.status)
            return response
        finally:
            dry_run = " (dry run)" if request.is_dry_run else ""
            self._debug(
                f"{request.verb} {request.path}{dry_run} {outcome} {(time.monotonic() - started) * 1000:.0f} ms"
            )


class RememberingApi:
    """Passes every request on. Inside `remembering`, it sends the same read or dry run only once.

    A review tries each fix that it offers by reviewing again, and most requests of those reviews are the same.
    Threads may share it.
    """

    def __init__(self, api: "Api | RememberingApi") -> None:
        self._api = api
        # By path, and then by the rest of the request. An answer is kept as text, so each caller gets its own copy.
        self._answers: dict[str, dict[str, str | ApiError]] | None = None

    @contextmanager
    def remembering(self) -> Iterator[None]:
        outer = self._answers
        self._answers = {} if outer is None else outer
        try:
            yield
        finally:
            self._answers = outer

    def send(self, request: Request) -> Object:
        only_asks = request.verb == "GET" or request.is_dry_run or request.path.startswith(_QUESTIONS)
        if self._answers is None or not only_asks:
            return self._api.send(request)
        answers = self._answers.setdefault(request.path, {})
        key = json.dumps(request)
        if isinstance(known := answers.get(key), ApiError):
            raise known
        if known is not None:
            return dict(json.loads(known))
        try:
            answer = self._api.send(request)
        except ApiError as error:
            if error.reason is Reason.CHANGED_MEANWHILE:  # what was read of this object is out of date
                answers.clear()
            elif error.reason not in _PASSING:
                answers[key] = error
            raise
        answers[key] = json.dumps(answer)
        return answer
