"""How tabiya and each peer are started."""

import filecmp
import math
import shutil
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.process import OUT_OF_MEMORY, RunFailed, run_json
from harness.results import JAX_TF32, US, WITH_LOADER

ROOT = Path(__file__).resolve().parents[2]
WORK = ROOT / "build/bench"
PEER_SCRIPTS = ROOT / "bench/peers"

TRANSFORMER_PEERS = ["torch", "torch-compiled", "jax"]
TORCH_PEERS = ["torch", "torch-compiled"]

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
AVX512_HIDER = "libhide_avx512.so"

# The loader keeps a few hundred games in memory, and then reads and inflates nothing. These are
# 2,000, which it keeps only beside a reservoir of over 500,000 positions.
DEMO_COPIES = 10

GPU_BATCHES = {"tiny": 2048, "medium": 2048}
USUAL_GPU_BATCH = 1024
GPU_STEPS_PER_WAIT = 5
# `tabiya train --time` includes filling the reservoir and the first step, which loads GPU code.
GPU_START_SECONDS = 6
LEAST_GPU_STEPS = 5
# Under a deadline a run gets this long besides its timed seconds, so one that hangs leaves time for
# the others.
OUR_PATIENCE = 40
PEER_PATIENCE = 150

Report = dict[str, Any]
Measure = Callable[[str], Report]
"""Times the named program once. Raises RunFailed."""


def peers_for(config: Path, peers: list[str]) -> list[str]:
    """Only PyTorch has a ResNet."""
    is_tower = "residual_tower" in config.read_text()
    return [peer for peer in peers if peer in TORCH_PEERS or not is_tower]


def gpu_batch(config: Path) -> int:
    return GPU_BATCHES.get(config.stem, USUAL_GPU_BATCH)


def games_folder() -> Path:
    """Holds copies of the demo's games. Those that are missing or differ are written."""
    demo, folder = ROOT / "data/demo.tar", WORK / "games"
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(DEMO_COPIES):
        copy = folder / f"demo-{number}.tar"
        if not (copy.exists() and filecmp.cmp(demo, copy)):
            shutil.copy2(demo, copy)
    return folder


@dataclass
class Programs:
    binaries: Path
    peer_python: Path
    tcmalloc: str
    threads: int
    seconds: float
    isa: str
    device: str = "cpu"
    deadline: float | None = None
    """By time.monotonic(). A run that would pass it is ended, and fails."""
    peer_patience: float = PEER_PATIENCE
    contended: bool = False
    """Whether the peers compile while others use the GPU. They pick kernels by timing them, so
    those picks have a cache of their own."""

    def probe(self, config: Path, dtype: str) -> Report:
        """A short `tabiya bench`, for the peak, the FLOPs of a position and the dtype in use."""
        return self._tabiya("bench", config, dtype, ["--batch-size=1", "--seconds=0.01"])

    def training(self, config: Path, dtype: str, program: str) -> Report:
        if program != US:
            return self._peer(program, "step", [f"--config={config}", f"--dtype={dtype}"])
        # A run of one step reports that step, which finds memory cold. No peer counts it.
        seconds = self.seconds
        while (report := self._train(config, dtype, seconds, []))["steps"] <= 1:
            seconds *= 2
        return report

    def on_gpu(self, config: Path, dtype: str, program: str) -> Report:
        """The report has a `note` if the run was not as its row says."""
        batch = gpu_batch(config)
        size = f"--batch-size={batch}"
        if program == US:
            return self._tabiya("bench", config, dtype, [size, f"--seconds={self.seconds:g}"])
        if program == WITH_LOADER:
            report = self._train(config, dtype, self.seconds + GPU_START_SECONDS, [size])
            if report["steps"] < LEAST_GPU_STEPS:
                cause = (
                    f"it took {report['steps']} of the {LEAST_GPU_STEPS} steps that a rate needs"
                )
                raise RunFailed(cause, "")
            return report
        try:
            return self._gpu_peer(config, dtype, program, batch, compile_only=False)
        except RunFailed as failure:
            # Only this column has activations of twice the size that the batch was chosen for.
            if program != JAX_TF32 or str(failure) != OUT_OF_MEMORY:
                raise
        report = self._gpu_peer(config, dtype, program, batch // 2, compile_only=False)
        return {**report, "note": f"ran out of memory, and was timed with batches of {batch // 2}"}

    def compile_for_gpu(self, config: Path, dtype: str, peer: str) -> Report:
        """Fills the cache that on_gpu() reads. Several may run at once."""
        return self._gpu_peer(config, dtype, peer, gpu_batch(config), compile_only=True)

    def _gpu_peer(
        self, config: Path, dtype: str, peer: str, batch: int, *, compile_only: bool
    ) -> Report:
        if peer == JAX_TF32:
            peer, dtype = "jax", "f32"
        flags = [f"--config={config}", f"--batch={batch}"]
        if peer.startswith("torch"):
            flags += ["--device=cuda", f"--dtype={'tf32' if dtype == 'f32' else dtype}"]
        else:
            flags.append(f"--dtype={dtype}")
        flags.append("--compile-only" if compile_only else f"--steps-per-wait={GPU_STEPS_PER_WAIT}")
        return self._peer(peer, "step", flags)

    def _train(self, config: Path, dtype: str, seconds: float, more_flags: list[str]) -> Report:
        flags = [
            f"--data={games_folder()}",
            f"--time={seconds:g}s",
            # The only save is the checkpoint at the stop, in the temporary folder.
            "--save-every=100h",
            "--set=training.schedule.steps_per_network=1000000000",
            "--set=training.checkpoint.path=checkpoints",
            "--set=metrics.tensorboard_path=tensorboard",
            "--set=export={}",
            *more_flags,
        ]
        return self._tabiya("train", config, dtype, flags)

    def mlp(self, batch: int, program: str) -> Report:
        if program != US:
            return self._peer(program, "mlp", [f"--batch={batch}"])
        return self._ours("mlp_bench", [f"--batch={batch}", f"--seconds={self.seconds}"])

    def _tabiya(self, command: str, config: Path, dtype: str, flags: list[str]) -> Report:
        precision = f"--set=model.defaults.compute_dtype={dtype.upper()}"
        device = f"--device={self.device}"
        return self._ours(
            "tabiya", [command, f"--config={config}", precision, device, "--json", *flags]
        )

    def _timeout(self, patience: float) -> float | None:
        if self.deadline is None:
            return None
        return min(self.seconds + patience, self.deadline - time.monotonic())

    def _ours(self, binary: str, flags: list[str]) -> Report:
        command = [str(self.binaries / binary), *flags, f"--threads={self.threads}"]
        return run_json(command, ISA_CAPS[self.isa], WORK, self._timeout(OUR_PATIENCE))

    def _peer(self, peer: str, task: str, flags: list[str]) -> Report:
        framework, _, mode = peer.partition("-")
        flags = [*flags, f"--seconds={self.seconds}"]
        if framework == "torch":  # JAX takes its thread count from the cores that it is pinned to.
            flags.append(f"--threads={self.threads}")
        if mode == "compiled":
            flags.append("--compile")
        cache = (
            WORK / "cache" / f"{self.isa}-{self.threads}{'-contended' if self.contended else ''}"
        )
        environment = {
            **ISA_CAPS[self.isa],
            "JAX_PLATFORMS": self.device,
            "JAX_COMPILATION_CACHE_DIR": str(cache / "jax"),
            "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
            "TORCHINDUCTOR_CACHE_DIR": str(cache / "inductor"),
            "TORCHINDUCTOR_FX_GRAPH_CACHE": "1",
            "TORCHINDUCTOR_AUTOGRAD_CACHE": "1",
        }
        if self.device == "cpu":
            environment["LD_PRELOAD"] = self.tcmalloc
            if framework == "jax" and self.isa != "native":
                environment["LD_PRELOAD"] += f" {self.binaries / AVX512_HIDER}"
        else:
            # Left alone, JAX takes three quarters of the GPU at its start, and never more.
            environment["XLA_PYTHON_CLIENT_MEM_FRACTION"] = "0.95"
            if "--compile-only" in flags:
                environment["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
        command = [str(self.peer_python), str(PEER_SCRIPTS / f"{framework}_{task}.py"), *flags]
        # Compiling may take until the deadline.
        patience = math.inf if "--compile-only" in flags else self.peer_patience
        return run_json(command, environment, WORK, self._timeout(patience))
