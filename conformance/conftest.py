"""What must hold before any test imports its libraries."""

import os

# No child of a test uses gRPC. With this on, one that is started as another user or with a limit
# would run gRPC's poller until its `exec`, and now and then abort.
os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "0"
