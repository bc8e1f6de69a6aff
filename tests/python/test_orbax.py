"""`init --orbax`, on folders that Orbax writes here with the leaves of lczero-training's."""

import json
import shutil

import numpy as np
import orbax.checkpoint as ocp
from safetensors.numpy import load_file

from support import DEMO_GAMES, TINY, InFolder

PARTS = ("parameters", "average", "first_moment", "second_moment")


def nested(tensors):
    tree = {}
    for path, array in tensors.items():
        node = tree
        for segment in path.split("/"):
            node = node.setdefault(segment, {})
        node["value"] = array
    return tree


class Orbax(InFolder):
    def config(self, run, *assignments):
        swa = "training.swa={period_steps: 2 num_averages: 10}"
        sets = (swa, f"training.checkpoint.path={run}", "export={}", "metrics={}", *assignments)
        return ("--config", TINY, *(word for each in sets for word in ("--set", each)))

    def state(self, run, step):
        return [load_file(self.folder / f"{run}/{step}/{part}.safetensors") for part in PARTS]

    def train(self, run):
        self.tabiya("train", *self.config(run), "--batches", "batch.safetensors", "--steps", "4")

    def setUp(self):
        super().setUp()
        flags = ("--num-batches", "1", "--batch-size", "4", "--output", "batch.safetensors")
        self.tabiya("data", "sample", "--config", TINY, *flags)
        self.train("ours")
        weights, average, mu, nu = map(nested, self.state("ours", 4))
        count = np.asarray(4, np.int32)
        optimizer = (None, ({"count": count, "mu": mu, "nu": nu}, None, {"count": count}))
        state = {"step": 4, "model_state": weights, "opt_state": optimizer}
        state |= {"swa_state": average, "num_averages": 2.0}
        tree = {"jit_state": state, "num_heads": 4, "last_chunk_source": "demo.tar"}
        with ocp.CheckpointManager(self.folder / "theirs") as manager:
            manager.save(4, args=ocp.args.PyTreeSave(tree))
        (self.folder / "theirs/3/default").mkdir(parents=True)

    def test_the_run_goes_on_as_if_it_had_not_moved(self):
        self.assertEqual(self.tabiya("init", *self.config("moved"), "--orbax", "theirs")["step"], 4)
        shutil.copytree(self.folder / "moved", self.folder / "waiting")
        self.train("ours")
        self.train("moved")
        np.testing.assert_equal(self.state("moved", 8), self.state("ours", 8))

        # Only the 200 games after the anchor are new, and not all 400.
        (self.games / "later.tar").symlink_to(DEMO_GAMES)
        config = self.config("waiting", "training.schedule.chunks_per_network=1000")
        with self.started("tabiya", "daemon", *config) as daemon:
            payloads = (json.loads(line)["payload"] for line in daemon.stdout)
            schedule = next(each for each in payloads if each)["training_schedule"]
        self.assertEqual(schedule["new_chunks_since_training_start"], 200)

    def test_another_config_or_folder_is_refused_and_nothing_is_written(self):
        def refusal(folder, *assignments):
            config = self.config("moved", *assignments)
            return self.run_program("tabiya", "init", *config, "--orbax", folder, status=1).stderr

        listed = refusal("theirs/4", "model.value_head[0].num_channels=4")
        self.assertRegex(listed, r"model_state.value_heads.winner.*: is f32\[8\], .* f32\[4\]")
        self.assertIn("holds no Orbax checkpoint", refusal("data"))
        self.assertFalse((self.folder / "moved").exists())
