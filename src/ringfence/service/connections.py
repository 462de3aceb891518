"""uvicorn's HTTP connection, which by itself takes headers of any length from anyone."""

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from ringfence.service import limits


class BoundedConnection(HttpToolsProtocol):
    _head_bytes: int | None = None  # of a request whose headers are still arriving

    def data_received(self, data: bytes) -> None:
        if self._head_bytes is not None:  # the read that a request began in may hold others too
            self._head_bytes += len(data)
        super().data_received(data)
        if (self._head_bytes or 0) > limits.HEAD_BYTES and not self.transport.is_closing():
            self.send_400_response("The request's headers are too long. Send fewer.")

    def on_message_begin(self) -> None:
        self._head_bytes = 0
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        self._head_bytes = None
        super().on_headers_complete()
