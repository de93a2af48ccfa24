"""gRPC reflection, by which a tool such as grpcurl learns the services with no .proto file."""

import pytest
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from harness import ipc
from harness.messages import descriptor, pb
from harness.protocol import Client, refused

FLIGHT = "arrow.flight.protocol.FlightService"
HEALTH = "grpc.health.v1.Health"

# Each method's request and reply. A star marks a stream.
METHODS = {
    "Handshake": ("*HandshakeRequest", "*HandshakeResponse"),
    "ListFlights": ("Criteria", "*FlightInfo"),
    "GetFlightInfo": ("FlightDescriptor", "FlightInfo"),
    "PollFlightInfo": ("FlightDescriptor", "PollInfo"),
    "GetSchema": ("FlightDescriptor", "SchemaResult"),
    "DoGet": ("Ticket", "*FlightData"),
    "DoPut": ("*FlightData", "*PutResult"),
    "DoExchange": ("*FlightData", "*FlightData"),
    "DoAction": ("Action", "*Result"),
    "ListActions": ("Empty", "*ActionType"),
}


class Reflection:
    def __init__(self, client, version):
        self.client = client
        self.name = f"grpc.reflection.{version}.ServerReflection"
        self.pool = descriptor_pool.DescriptorPool()

    def ask(self, **question):
        request = pb.ReflectionRequest(**question)
        method = f"/{self.name}/ServerReflectionInfo"
        return self.client.unary(method, request, pb.ReflectionResponse)

    def load(self, **question):
        """Adds the file that answers the question to the pool, after those that it imports."""
        file = descriptor_pb2.FileDescriptorProto.FromString(self.ask(**question).files.file[0])
        for name in file.dependency:
            self.load(file_name=name)
        self.pool.Add(file)

    def service(self, name):
        self.load(symbol=name)
        return self.pool.FindServiceByName(name)


@pytest.fixture(params=["v1", "v1alpha"])
def reflection(request, target):
    """It does not log in."""
    with Client(target.url, ca=target.ca) as client:
        yield Reflection(client, request.param)


def test_every_listed_service_is_described(reflection):
    names = {service.name for service in reflection.ask(list_services="").services.service}
    assert {FLIGHT, HEALTH} <= names
    assert all(reflection.service(name).methods for name in names)


def test_flight_has_its_methods(reflection):
    assert {
        method.name: (
            "*" * method.client_streaming + method.input_type.name,
            "*" * method.server_streaming + method.output_type.name,
        )
        for method in reflection.service(FLIGHT).methods
    } == METHODS


def test_a_query_runs_with_the_described_messages_alone(reflection, reader):
    methods = reflection.service(FLIGHT).methods_by_name

    def call(name, request):
        reply = message_factory.GetMessageClass(methods[name].output_type)
        return list(reader.stream(name, [request], reply))

    request = message_factory.GetMessageClass(methods["GetFlightInfo"].input_type)
    (info,) = call("GetFlightInfo", request(type="CMD", cmd=descriptor("SELECT 7").cmd))
    data = call("DoGet", info.endpoint[0].ticket)
    table = ipc.decode(pb.FlightData(header=m.data_header, body=m.data_body) for m in data)
    assert (table.schema, ipc.rows(table)) == (ipc.schema(info.schema), [(7,)])


def test_reflection_does_not_log_its_caller_in(target, reflection):
    assert reflection.ask(list_services="").services.service
    if target.user:
        with refused("UNAUTHENTICATED"):
            reflection.client.run("SELECT 1")
