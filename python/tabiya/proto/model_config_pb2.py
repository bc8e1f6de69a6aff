"""lczero-training's name for a part of root_config_pb2."""

from tabiya.proto.root_config_pb2 import *
