"""Dropping the connections of clients that have stopped talking or listening.

uvicorn would wait for ever for a request's headers, and for its answer to be read. A body that
stops coming is the gateway's business, since that client can still be told with a 408.
"""

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

HAS_ARRIVED = "slopewise.has_arrived"
"""A key in a request's scope from when its whole body has been received."""


class WatchedConnection(HttpToolsProtocol):
    """Counts how long its client has kept it waiting. One sweep is cheaper than a timer each."""

    _waited = 0.0
    _unsent = 0

    def drop_if_silent(self, seconds_passed: float, patience: float) -> None:
        """The server calls this at regular intervals."""
        unsent = self.transport.get_write_buffer_size()
        is_stuck = unsent == self._unsent if unsent else self._awaits_headers()
        self._waited, self._unsent = self._waited + seconds_passed if is_stuck else 0, unsent
        if self._waited > patience:
            self.transport.abort()  # `close` would wait for the answer to be read.

    def _awaits_headers(self) -> bool:
        """Between two requests, uvicorn's own, longer timeout applies until a byte comes."""
        is_idle = self.cycle is None or self.cycle.response_complete
        return is_idle and self.timeout_keep_alive_task is None

    def on_body(self, body: bytes) -> None:
        # A client may finish sending a refused upload before it reads the refusal.
        self._waited = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self.scope[HAS_ARRIVED] = True  # type: ignore[literal-required]
        super().on_message_complete()

    def on_response_complete(self) -> None:
        self._waited = 0
        super().on_response_complete()

    def resume_writing(self) -> None:
        self._waited = 0
        super().resume_writing()
