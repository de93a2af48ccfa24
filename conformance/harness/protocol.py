"""A Flight SQL client that hides nothing, for the calls that a driver does not expose."""

import base64
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

import grpc
import pyarrow as pa

from harness import ipc
from harness.messages import descriptor, pack, pb, unpack
from harness.tls import Identity

SERVICE = "/arrow.flight.protocol.FlightService/"
# Ends a call that would otherwise hang the suite.
PATIENCE = 300


class Client:
    """One connection of its own. It keeps gRPC's default limit of 4 MiB a message."""

    def __init__(
        self,
        url: str,
        *,
        token: str | None = None,
        ca: Path | None = None,
        identity: Identity | None = None,
    ) -> None:
        self.url = url
        scheme, address = url.split("://")
        options = [
            ("grpc.use_local_subchannel_pool", 1),
            ("grpc.enable_http_proxy", 0),
            # Despite its name, this is how long a busy server may take to greet a new connection.
            ("grpc.min_reconnect_backoff_ms", PATIENCE * 1000),
        ]
        if scheme == "grpc+tls":
            files = (ca, identity.key, identity.cert) if identity else (ca,)
            pems = [file.read_bytes() if file else None for file in files]
            credentials = grpc.ssl_channel_credentials(*pems)
            self.channel = grpc.secure_channel(address, credentials, options)
        else:
            self.channel = grpc.insecure_channel(address, options)
        self.headers = {"authorization": f"Bearer {token}"} if token else {}
        # The `name=value` that the last unary reply set. It is sent only if put in `headers`.
        self.cookie = ""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.channel.close()

    @property
    def token(self) -> str:
        return self.headers.get("authorization", "").removeprefix("Bearer ")

    def log_in(self, user: str, password: str, *, padded: bool = True) -> Self:
        return self.handshake(basic(user, password) if padded else basic(user, password).strip("="))

    def handshake(self, authorization: str) -> Self:
        """Adopts the token in the reply's headers."""
        self.headers["authorization"] = authorization
        call = self.stream("Handshake", [pb.Empty()], pb.Empty)
        list(call)
        self.headers["authorization"] = dict(call.initial_metadata())["authorization"]
        assert self.headers["authorization"].startswith("Bearer ")
        return self

    def unary(self, method: str, request: Any, reply: Any) -> Any:
        call = self.stream(method, [request], reply)
        (answer,) = call
        self.cookie = dict(call.initial_metadata()).get("set-cookie", "").partition(";")[0]
        return answer

    def stream(self, method: str, requests: Iterable[Any], reply: Any) -> Any:
        """Starts any RPC: on the wire each is a stream both ways. The result has cancel()."""
        path = method if method.startswith("/") else SERVICE + method
        start = self.channel.stream_stream(path, _serialize, reply.FromString)
        return start(iter(requests), metadata=list(self.headers.items()), timeout=PATIENCE)

    def info(self, command: Any) -> Any:
        return self.unary("GetFlightInfo", descriptor(command), pb.FlightInfo)

    def get(self, info: Any) -> Any:
        """Starts the DoGet of a FlightInfo."""
        return self.stream("DoGet", [info.endpoint[0].ticket], pb.FlightData)

    def fetch(self, info: Any) -> pa.Table:
        """Reads a result, and holds it to the rules that every client relies on."""
        assert [list(endpoint.location) for endpoint in info.endpoint] == [[]]
        table = ipc.decode(self.get(info))
        assert table.schema == ipc.schema(info.schema), "the stream is not of the advertised schema"
        assert info.total_records in (-1, table.num_rows)
        return table

    def run(self, command: Any) -> pa.Table:
        """The result of SQL text or of a command."""
        return self.fetch(self.info(command))

    def rows(self, command: Any) -> list[tuple[Any, ...]]:
        return ipc.rows(self.run(command))

    def value(self, command: Any) -> Any:
        ((value,),) = self.rows(command)
        return value

    def put(self, command: Any, batch: pa.RecordBatch | None = None) -> bytes:
        (reply,) = self.stream("DoPut", ipc.encode(descriptor(command), batch), pb.PutResult)
        return reply.app_metadata

    def update(self, command: Any) -> int:
        if isinstance(command, str):
            command = pb.CommandStatementUpdate(query=command)
        return pb.DoPutUpdateResult.FromString(self.put(command)).record_count

    def action(self, name: str, body: bytes = b"") -> bytes:
        replies = list(self.stream("DoAction", [pb.Action(type=name, body=body)], pb.Result))
        return replies[0].body if replies else b""

    def prepare(self, sql: str) -> Any:
        request = pb.ActionCreatePreparedStatementRequest(query=sql)
        reply = self.action("CreatePreparedStatement", pack(request))
        return unpack(reply, pb.ActionCreatePreparedStatementResult)

    def bind(self, handle: bytes, batch: pa.RecordBatch) -> bytes:
        """Returns the handle in the reply."""
        reply = self.put(pb.CommandPreparedStatementQuery(handle=handle), batch)
        return pb.DoPutPreparedStatementResult.FromString(reply).handle

    def execute(self, handle: bytes) -> pa.Table:
        return self.run(pb.CommandPreparedStatementQuery(handle=handle))

    def release(self, handle: bytes) -> None:
        request = pb.ActionClosePreparedStatementRequest(handle=handle)
        self.action("ClosePreparedStatement", pack(request))

    def cancel(self, info: Any) -> int:
        body = pb.CancelFlightInfoRequest(info=info).SerializeToString()
        return pb.CancelFlightInfoResult.FromString(self.action("CancelFlightInfo", body)).status

    def set_options(self, **values: str | int | None) -> dict[str, int]:
        """Returns the error code of each option that was refused. None sends an empty value."""
        request = pb.SessionOptions()
        for key, value in values.items():
            field = "number" if isinstance(value, int) else "text"
            request.options.add(key=key, value=pb.OptionValue(**{field: value}))
        reply = self.action("SetSessionOptions", request.SerializeToString())
        return {e.key: e.value.code for e in pb.SetSessionOptionsResult.FromString(reply).errors}

    def options(self) -> dict[str, Any]:
        options = pb.SessionOptions.FromString(self.action("GetSessionOptions")).options
        return {option.key: value for option in options for _, value in option.value.ListFields()}

    def states(self, sql: str) -> list[str]:
        """The state of each run of exactly this text in `ducklake.queries`."""
        recent = self.rows("SELECT sql, state FROM ducklake.queries")
        return [state for text, state in recent if text == sql]


def basic(user: str, password: str) -> str:
    return "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()


@contextmanager
def refused(*codes: str, naming: str = "") -> Iterator[list[str]]:
    """Expects one of these gRPC codes. The list holds the error's message afterwards."""
    message: list[str] = []
    try:
        yield message
    except grpc.RpcError as error:
        got = f"{error.code().name}: {error.details()}"
        assert error.code().name in codes, f"expected {' or '.join(codes)}, got {got}"
        assert naming in error.details(), f"expected a mention of {naming}, got {got}"
        message.append(error.details())
    else:
        raise AssertionError(f"expected {' or '.join(codes)}, but the call succeeded")


def _serialize(message: Any) -> bytes:
    return message if isinstance(message, bytes) else message.SerializeToString()
