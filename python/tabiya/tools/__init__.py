"""Edits net files of any architecture, field by field.

a, b = load_weights("a.pb.gz"), load_weights("b.pb.gz")
mean = (a + b) * 0.5
mean.weights.policy_heads = b.weights.policy_heads
mean.save("mean.pb.gz")
"""

from tabiya.tools._net import Net, load_weights, save_weights

__all__ = ["Net", "load_weights", "save_weights"]
