"""The messages of configs and loader metrics.

Each is also in a module with lczero-training's name for it, such as `root_config_pb2`. Those
of nets are in `net_pb2`.
"""

from tabiya.proto.checkpoint_migration_config_pb2 import *
from tabiya.proto.data_loader_config_pb2 import *
from tabiya.proto.root_config_pb2 import *
from tabiya.proto.stage_control_pb2 import *
from tabiya.proto.training_config_pb2 import *
from tabiya.proto.training_metrics_pb2 import *
