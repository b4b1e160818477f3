"""Remembers the API server's answers to reads and dry runs.

A review tries each fix that it offers by reviewing again, and most requests of those reviews are the same.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager

from postrender.kube.api import Api, Request
from postrender.kube.errors import ApiError, Reason
from postrender.manifest.pointer import Object

_PASSING = (Reason.THROTTLED, Reason.UNREACHABLE, Reason.SERVER_ERROR)
_QUESTIONS = ("/apis/authorization.k8s.io/", "/apis/authentication.k8s.io/")  # a POST to these changes nothing


class RememberingApi:
    """Passes every request on, except inside `remembering`. Threads may share it."""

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
