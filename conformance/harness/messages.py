"""The Flight and Flight SQL messages that the tests use, declared here so that no driver is needed.

`pb.Ticket(ticket=b"...")` makes one. A field is "number type name", and a star repeats it. Enums
are declared as int32 and maps as repeated entries, which is what they are on the wire.
"""

from types import SimpleNamespace
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

_TABLE = "1 string catalog, 2 string db_schema, 3 string table"
_QUERY = "1 string query, 2 bytes transaction_id"
_HANDLE = "1 bytes handle"

_MESSAGES = {
    "Any": "1 string type_url, 2 bytes value",
    "Empty": "",
    "HealthCheckResponse": "1 int32 status",
    # gRPC reflection, whose two versions have the same messages.
    "ReflectionRequest": "3 string file_name, 4 string symbol, 7 string list_services",
    "ReflectedFiles": "1 *bytes file",
    "ReflectedService": "1 string name",
    "ReflectedServices": "1 *ReflectedService service",
    "ReflectionResponse": "4 ReflectedFiles files, 6 ReflectedServices services",
    # Flight.
    "Action": "1 string type, 2 bytes body",
    "ActionType": "1 string type, 2 string description",
    "Result": "1 bytes body",
    "SchemaResult": "1 bytes schema",
    "PutResult": "1 bytes app_metadata",
    "Ticket": "1 bytes ticket",
    "Location": "1 string uri",
    "FlightDescriptor": "1 int32 type, 2 bytes cmd, 3 *string path",
    "FlightEndpoint": "1 Ticket ticket, 2 *Location location",
    "FlightInfo": """1 bytes schema, 2 FlightDescriptor flight_descriptor,
        3 *FlightEndpoint endpoint, 4 int64 total_records, 5 int64 total_bytes""",
    "PollInfo": "1 FlightInfo info, 2 FlightDescriptor flight_descriptor, 3 double progress",
    "FlightData": "1 FlightDescriptor flight_descriptor, 2 bytes header, 1000 bytes body",
    "CancelFlightInfoRequest": "1 FlightInfo info",
    "CancelFlightInfoResult": "1 int32 status",
    "OptionValue": "1 string text, 2 bool flag, 3 sfixed64 number",
    "Option": "1 string key, 2 OptionValue value",
    "SessionOptions": "1 *Option options",
    "OptionProblem": "1 int32 code",
    "OptionError": "1 string key, 2 OptionProblem value",
    "SetSessionOptionsResult": "1 *OptionError errors",
    "CloseSessionResult": "1 int32 status",
    # Flight SQL. These names travel in type URLs.
    "CommandGetSqlInfo": "1 *uint32 info",
    "CommandGetXdbcTypeInfo": "1 int32 data_type",
    "CommandGetCatalogs": "",
    "CommandGetDbSchemas": "1 string catalog, 2 string schema",
    "CommandGetTables": """1 string catalog, 2 string schema, 3 string table,
        4 *string table_types, 5 bool include_schema""",
    "CommandGetTableTypes": "",
    "CommandGetPrimaryKeys": _TABLE,
    "CommandGetExportedKeys": _TABLE,
    "CommandGetImportedKeys": _TABLE,
    "CommandGetCrossReference": "3 string pk_table, 6 string fk_table",
    "CommandStatementQuery": _QUERY,
    "CommandStatementUpdate": _QUERY,
    "CommandStatementSubstraitPlan": "",
    "CommandPreparedStatementQuery": _HANDLE,
    "CommandPreparedStatementUpdate": _HANDLE,
    "DoPutUpdateResult": "1 int64 record_count",
    "DoPutPreparedStatementResult": _HANDLE,
    "ActionCreatePreparedStatementRequest": _QUERY,
    "ActionCreatePreparedStatementResult": """1 bytes handle, 2 bytes dataset_schema,
        3 bytes parameter_schema, 4 bool is_update""",
    "ActionClosePreparedStatementRequest": _HANDLE,
    "ActionBeginTransactionRequest": "",
    "ActionBeginTransactionResult": "1 bytes transaction_id",
    "ActionEndTransactionRequest": "1 bytes transaction_id, 2 int32 action",
}


def _declare() -> SimpleNamespace:
    kinds = descriptor_pb2.FieldDescriptorProto
    # In proto2 every field has presence, so an absent filter differs from an empty one.
    file = descriptor_pb2.FileDescriptorProto(name="tests.proto", syntax="proto2")
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name)
        for declaration in filter(None, fields.split(",")):
            number, kind, field_name = declaration.split()
            label = kinds.LABEL_REPEATED if kind.startswith("*") else kinds.LABEL_OPTIONAL
            field = message.field.add(name=field_name, number=int(number), label=label)
            kind = kind.lstrip("*")
            if kind in _MESSAGES:
                field.type, field.type_name = kinds.TYPE_MESSAGE, f".{kind}"
            else:
                field.type = getattr(kinds, f"TYPE_{kind.upper()}")
    # A pool of our own, as flightsql-dbapi puts its messages in the default one.
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    make = message_factory.GetMessageClass
    return SimpleNamespace(**{name: make(pool.FindMessageTypeByName(name)) for name in _MESSAGES})


pb = _declare()


def type_url(name: str) -> str:
    return f"type.googleapis.com/arrow.flight.protocol.sql.{name}"


def pack(message: Any) -> bytes:
    """Wraps a Flight SQL message in an Any."""
    url = type_url(message.DESCRIPTOR.name)
    return pb.Any(type_url=url, value=message.SerializeToString()).SerializeToString()


def unpack(data: bytes, kind: Any) -> Any:
    wrapped = pb.Any.FromString(data)
    assert wrapped.type_url == type_url(kind.DESCRIPTOR.name), wrapped.type_url
    return kind.FromString(wrapped.value)


def descriptor(command: Any) -> Any:
    """A descriptor for SQL text, for a command, or for bytes as they stand."""
    if isinstance(command, str):
        command = pb.CommandStatementQuery(query=command)
    return pb.FlightDescriptor(type=2, cmd=command if isinstance(command, bytes) else pack(command))
