"""How tabiya and each peer are started."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.process import run_json
from harness.results import US

ROOT = Path(__file__).resolve().parents[2]
WORK = ROOT / "build/bench"
PEER_SCRIPTS = ROOT / "bench/peers"

TRANSFORMER_PEERS = ["torch", "torch-compiled", "jax"]
MLP_PEERS = ["torch", "torch-compiled"]

ISA_CAPS = {
    "native": {},
    "avx2": {
        "TABIYA_MAX_ISA": "avx2",
        "ATEN_CPU_CAPABILITY": "avx2",  # Also read by torch.compile.
        "ONEDNN_MAX_CPU_ISA": "AVX2",
        "MKL_ENABLE_INSTRUCTIONS": "AVX2",
        "XLA_FLAGS": "--xla_cpu_max_isa=AVX2",
    },
}

Report = dict[str, Any]
Measure = Callable[[str], Report]
"""Times the named program once. Raises RunFailed."""


@dataclass
class Programs:
    binaries: Path
    peer_python: Path
    tcmalloc: str
    threads: int
    seconds: float
    isa: str

    def probe(self, config: Path, dtype: str) -> Report:
        """A short `tabiya bench`, for the peak, the FLOPs of a position and the dtype in use."""
        return self._tabiya("bench", config, dtype, ["--batch-size=1", "--seconds=0.01"])

    def transformer(self, config: Path, dtype: str, program: str) -> Report:
        if program != US:
            return self._peer(program, "step", [f"--config={config}", f"--dtype={dtype}"])
        flags = [
            f"--data={ROOT / 'data'}",
            f"--time={self.seconds:g}s",
            # The only save is the checkpoint at the stop, in the temporary folder.
            "--save-every=100h",
            "--set=training.schedule.steps_per_network=1000000000",
            "--set=training.checkpoint.path=checkpoints",
            "--set=metrics.tensorboard_path=tensorboard",
            "--set=export={}",
        ]
        return self._tabiya("train", config, dtype, flags)

    def mlp(self, batch: int, program: str) -> Report:
        if program != US:
            return self._peer(program, "mlp", [f"--batch={batch}"])
        return self._ours("mlp_bench", [f"--batch={batch}", f"--seconds={self.seconds}"])

    def _tabiya(self, command: str, config: Path, dtype: str, flags: list[str]) -> Report:
        precision = f"--set=model.defaults.compute_dtype={dtype.upper()}"
        return self._ours(
            "tabiya", [command, f"--config={config}", precision, "--device=cpu", "--json", *flags]
        )

    def _ours(self, binary: str, flags: list[str]) -> Report:
        return run_json(
            [self.binaries / binary, *flags, f"--threads={self.threads}"], ISA_CAPS[self.isa], WORK
        )

    def _peer(self, peer: str, task: str, flags: list[str]) -> Report:
        framework, _, mode = peer.partition("-")
        flags = [*flags, f"--seconds={self.seconds}"]
        if framework == "torch":  # JAX takes its thread count from the cores that it is pinned to.
            flags.append(f"--threads={self.threads}")
        if mode == "compiled":
            flags.append("--compile")
        cache = WORK / "cache" / f"{self.isa}-{self.threads}"
        environment = {
            **ISA_CAPS[self.isa],
            "LD_PRELOAD": self.tcmalloc,
            "JAX_PLATFORMS": "cpu",
            "JAX_COMPILATION_CACHE_DIR": str(cache / "jax"),
            "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
            "TORCHINDUCTOR_CACHE_DIR": str(cache / "inductor"),
            "TORCHINDUCTOR_FX_GRAPH_CACHE": "1",
            "TORCHINDUCTOR_AUTOGRAD_CACHE": "1",
        }
        return run_json(
            [self.peer_python, PEER_SCRIPTS / f"{framework}_{task}.py", *flags], environment, WORK
        )
