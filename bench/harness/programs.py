"""How tabiya and each peer are started."""

import filecmp
import shutil
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.configs import gpu_batch
from harness.paths import DEMO_GAMES, PEER_SCRIPTS, WORK
from harness.process import OUT_OF_MEMORY, RunFailed, run_json
from harness.results import JAX_TF32, US, WITH_LOADER

MLP_PEERS = ["torch", "torch-compiled"]
PEERS = [*MLP_PEERS, "torch-graphs", "jax"]
PEER_FLAGS = {"torch-compiled": ["--compile"], "torch-graphs": ["--graphs"]}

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

GPU_SECONDS_PER_WAIT = 0.2
# `tabiya train --time` includes filling the reservoir and the first step, which loads GPU code.
GPU_START_SECONDS = 6
MIN_GPU_STEPS = 5

Report = dict[str, Any]
Measure = Callable[[str], Report]
"""Times the named program once. Raises RunFailed."""


def games_folder() -> Path:
    """Holds copies of the demo's games. Those that are missing or differ are written."""
    demo, folder = DEMO_GAMES, WORK / "games"
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(DEMO_COPIES):
        copy = folder / f"demo-{number}.tar"
        if not (copy.exists() and filecmp.cmp(demo, copy)):
            shutil.copy2(demo, copy)
    return folder


def noting_fallbacks(report: Report) -> Report:
    count = report.get("fallbacks")
    return {**report, "note": f"took a slow route in {count} calls"} if count else report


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
    contended: bool = False
    """Whether several peers compile at once. They pick kernels by timing them, so those picks have
    a cache of their own."""
    emulated_batch: int | None = None
    """Set if our GPU is the emulator. It replaces each batch size, and the peers use the CPU."""

    def probe(self, config: Path, dtype: str) -> Report:
        """A short `tabiya bench`, for the peak, the FLOPs of a position and the dtype in use."""
        return self._tabiya("bench", config, dtype, ["--batch-size=1", "--seconds=0.01"])

    def training(self, config: Path, dtype: str, peer_dtype: str, program: str) -> Report:
        if program != US:
            return self._peer(program, "step", [f"--config={config}", f"--dtype={peer_dtype}"])
        # A run of one step reports that step, which finds memory cold. No peer counts it.
        seconds = self.seconds
        while (report := self._train(config, dtype, [f"--time={seconds:g}s"]))["steps"] <= 1:
            seconds *= 2
        return report

    def gpu_batch(self, config: Path) -> int:
        return self.emulated_batch or gpu_batch(config)

    def gpu_case_name(self, config: Path) -> str:
        return f"{config.stem}, batch {self.gpu_batch(config)}"

    def on_gpu(self, config: Path, dtype: str, program: str) -> Report:
        """The report has a `note` if the run was not as its row says."""
        batch = self.gpu_batch(config)
        size = f"--batch-size={batch}"
        if program == US:
            flags = [size, f"--seconds={self.seconds:g}"]
            return noting_fallbacks(self._tabiya("bench", config, dtype, flags))
        if program == WITH_LOADER:
            seconds = f"--time={self.seconds + GPU_START_SECONDS:g}s"
            goal = f"--steps={MIN_GPU_STEPS}" if self.emulated_batch else seconds
            report = self._train(config, dtype, [goal, size])
            if report["steps"] < MIN_GPU_STEPS:
                cause = f"it took {report['steps']} of the {MIN_GPU_STEPS} steps that a rate needs"
                raise RunFailed(cause, "")
            return noting_fallbacks(report)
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
        return self._gpu_peer(config, dtype, peer, self.gpu_batch(config), compile_only=True)

    def forget_torch_tuning(self) -> None:
        """Makes PyTorch time its candidate kernels again, without compiling them again."""
        for choice in (self._cache() / "inductor").rglob("*.best_config"):
            choice.unlink()

    def check_peer(self, case: Path, peer: str) -> Report:
        """Compares the peer's steps with a folder of reference data. Raises RunFailed."""
        device = [f"--device={self._peer_device()}"] if peer.startswith("torch") else []
        return self._peer(peer, "step", [f"--check={case}", *device], timed=False)

    def _gpu_peer(
        self, config: Path, dtype: str, peer: str, batch: int, *, compile_only: bool
    ) -> Report:
        if peer == JAX_TF32:
            peer, dtype = "jax", "f32"
        flags = [f"--config={config}", f"--batch={batch}"]
        if peer.startswith("torch"):
            flags += [f"--device={self._peer_device()}"]
            flags += [f"--dtype={'tf32' if dtype == 'f32' else dtype}"]
        else:
            flags.append(f"--dtype={dtype}")
        flags.append(
            "--compile-only" if compile_only else f"--seconds-per-wait={GPU_SECONDS_PER_WAIT}"
        )
        return self._peer(peer, "step", flags, timed=not compile_only)

    def _train(self, config: Path, dtype: str, more_flags: list[str]) -> Report:
        flags = [
            f"--data={games_folder()}",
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

    def _timeout(self) -> float | None:
        return None if self.deadline is None else self.deadline - time.monotonic()

    def _peer_device(self) -> str:
        return "cpu" if self.emulated_batch else self.device

    def _cache(self) -> Path:
        return WORK / "cache" / f"{self.isa}-{self.threads}{'-contended' if self.contended else ''}"

    def _ours(self, binary: str, flags: list[str]) -> Report:
        command = [str(self.binaries / binary), *flags, f"--threads={self.threads}"]
        return run_json(command, ISA_CAPS[self.isa], WORK, self._timeout())

    def _peer(self, peer: str, task: str, flags: list[str], *, timed: bool = True) -> Report:
        framework, cache = peer.partition("-")[0], self._cache()
        flags = [*flags, *PEER_FLAGS.get(peer, []), f"--seconds={self.seconds}"]
        if framework == "torch":  # JAX takes its thread count from the cores that it is pinned to.
            flags.append(f"--threads={self.threads}")
        environment = {
            **ISA_CAPS[self.isa],
            "JAX_PLATFORMS": self._peer_device(),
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
            if not timed:
                environment["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
        command = [str(self.peer_python), str(PEER_SCRIPTS / f"{framework}_{task}.py"), *flags]
        return run_json(command, environment, WORK, self._timeout())
