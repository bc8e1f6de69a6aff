import gc
import itertools
import math
import signal
import subprocess
import sys
import tarfile
import threading
import time
from contextlib import chdir
from pathlib import Path

import numpy as np
from google.protobuf import text_format
from safetensors.numpy import load_file
from tabiya.proto.data_loader_config_pb2 import DataLoaderConfig

from support import DEMO_GAMES, TINY, InFolder
from tabiya.dataloader import DataLoader, make_dataloader
from tabiya.proto import DataLoaderMetricsProto, RootConfig, StageControlRequest
from tabiya.proto.metrics_config_pb2 import MetricsConfig
from tabiya.records import read_games

ONE_PASS = """
  stage { name: "files" file_path_provider { directory: "%s" } }
  stage { name: "sources" input: "files" chunk_source_loader {} }
  stage { name: "games" input: "sources" simple_chunk_extractor {} }
  stage { name: "positions" input: "games" chunk_unpacker { position_sampling_rate: 1 } }
  stage { name: "batches" input: "positions" tensor_generator { batch_size: 100 } }
  output: "test:batches"
"""


def parsed(text):
    return text_format.Parse(text, DataLoaderConfig())


def eventually(look):
    for _ in range(3000):
        if (found := look()) not in (None, False):
            return found
        time.sleep(0.02)
    raise AssertionError("it has not happened within a minute")


def deliver_a_game(path):
    with tarfile.open(DEMO_GAMES) as tar:
        game = next(member for member in tar if member.name.endswith(".gz"))
        path.with_name(".partial").write_bytes(tar.extractfile(game).read())
    path.with_name(".partial").rename(path)


class Loader(InFolder):
    def setUp(self):
        super().setUp()
        self.config = text_format.Parse(TINY.read_text(), RootConfig()).data_loader
        self.config.stage[0].file_path_provider.directory = str(self.games)

    def count(self, loader, **asked):
        replies = loader.send_control_message(StageControlRequest(chunk_pool_request=asked))
        [(stage, reply)] = replies
        self.assertEqual(stage, "pool")
        return reply.chunk_pool_response.chunk_anchor, reply.chunk_pool_response.chunks_since_anchor

    def test_every_way_to_make_one_gives_the_programs_batches(self):
        flags = ("--config", TINY, "--num-batches", "3", "--output", "batches.safetensors")
        self.tabiya("data", "sample", *flags)
        saved = load_file(self.folder / "batches.safetensors")
        for loader in (
            make_dataloader(self.config, seed=42),
            DataLoader(self.config.SerializeToString(), seed=42, threads=3),
            DataLoader.from_file(TINY, data=self.games, seed=42, threads=1),
            DataLoader.from_text(
                "\ufeff" + TINY.read_text().replace("\n", "\r\n"), data=self.games, seed=42
            ),
        ):
            with loader:
                arrays = zip(*itertools.islice(loader, 3), strict=True)
            for name, array in zip(("inputs", "probabilities", "values"), arrays, strict=True):
                np.testing.assert_array_equal(np.stack(array), saved[name])

    def test_loaders_without_a_seed_differ_and_keep_their_folder(self):
        with chdir(self.folder):
            first, second = (DataLoader.from_file(TINY, threads=1) for _ in range(2))
        self.assertFalse(np.array_equal(next(iter(first))[0], next(iter(second))[0]))

    def test_arrays_can_be_shared_and_outlive_the_loader(self):
        loader = DataLoader.from_file(TINY, data=self.games, batch_size=5, seed=7)
        batch = next(iter(loader))
        copies = [array.copy() for array in batch]
        next(iter(loader))
        del loader
        gc.collect()
        self.assertEqual([array.shape for array in batch], [(5, 112, 8, 8), (5, 1858), (5, 6, 3)])
        for array, copy in zip(batch, copies, strict=True):
            self.assertEqual(array.dtype, np.float32)
            self.assertTrue(array.flags.c_contiguous and array.flags.writeable)
            self.assertEqual(array.ctypes.data % 64, 0)  # JAX copies otherwise.
            self.assertFalse(array.flags.owndata)
            np.testing.assert_array_equal(array, copy)

    def test_what_is_no_message_is_a_value_error(self):
        whole = RootConfig(metrics=MetricsConfig(), model={"input_format": 1})
        for given in ("stage {}", 5, None, Path("a"), b"\xff\xff", whole):
            with self.subTest(given), self.assertRaises(ValueError):
                DataLoader(given)
        with self.assertRaises(ValueError):
            DataLoader(self.config).send_control_message("reset")

    def test_a_bad_config_is_named(self):
        with self.assertRaisesRegex(RuntimeError, "nowhere"):
            DataLoader.from_file(TINY, data=self.folder / "nowhere\udcff")
        with self.assertRaisesRegex(RuntimeError, "(?s)<text>:2:1.*data_loader"):
            DataLoader.from_text("\ndata_lodaer {}")
        self.config.stage[4].chunk_unpacker.position_count = 1
        with self.assertRaisesRegex(RuntimeError, r"stage\[4\].chunk_unpacker"):
            DataLoader(self.config)

    def test_calls_out_of_turn_are_errors(self):
        loader = DataLoader(self.config)
        self.assertRaisesRegex(RuntimeError, "not been started", loader.get_next)
        loader.start()
        self.assertRaisesRegex(RuntimeError, "only once", loader.start)
        self.assertRaisesRegex(RuntimeError, "before the start", loader.add_stages, b"")
        self.assertRaisesRegex(RuntimeError, 'one of ""', loader.get_next, "test")
        self.assertEqual(len(eventually(loader.maybe_get_next)), 3)
        loader.stop()
        loader.stop()
        with self.assertRaisesRegex(RuntimeError, "stopped"):
            for _ in range(10):
                loader.get_next()

    def test_stages_can_be_added_to_a_graph_without_outputs(self):
        loader = DataLoader(DataLoaderConfig(stage=self.config.stage[:1]))
        self.assertEqual(
            loader.send_control_message(StageControlRequest(chunk_pool_request={})), []
        )
        self.assertRaisesRegex(RuntimeError, "also named", loader.add_stages, self.config)
        loader.add_stages(DataLoaderConfig(stage=self.config.stage[1:], output=["batches"]))
        with loader:
            self.assertEqual(self.count(loader), ("", 200))
            self.assertRaisesRegex(RuntimeError, "no output", loader.get_next)

    def test_games_are_counted_from_the_anchor(self):
        deliver_a_game(self.games / "e.gz")
        loader = DataLoader(self.config)
        self.assertEqual(self.count(loader, set_chunk_anchor="demo.tar"), ("demo.tar", 0))
        loader.add_stages(b"")
        with loader:
            self.assertEqual(loader.send_control_message(StageControlRequest()), [])
            self.assertEqual(self.count(loader, reset_chunk_anchor=True), ("e.gz", 1))
            deliver_a_game(self.games / "f.gz")
            eventually(lambda: self.count(loader) == ("e.gz", 1))

    def test_metrics_count_the_batches(self):
        def batches_in(data):
            stages = DataLoaderMetricsProto.FromString(data).stage_metrics
            return stages[-1].queue_metrics[0].put_count if stages else 0

        with DataLoader(self.config) as loader:
            for _ in range(20):
                loader.get_next()
            eventually(
                lambda: batches_in(loader.get_aggregate_ending_now(math.inf, False)[0]) >= 20
            )
            bucket, _ = loader.get_bucket_metrics(-2, False)
        names = [stage.name for stage in DataLoaderMetricsProto.FromString(bucket).stage_metrics]
        self.assertEqual(names, [stage.name for stage in self.config.stage])
        _, span = loader.get_aggregate_ending_now(math.inf, True)
        self.assertGreaterEqual(span, loader.get_aggregate_ending_now(math.inf, False)[1])
        empty, age = loader.get_bucket_metrics(20, True)
        self.assertEqual(empty, b"")
        self.assertAlmostEqual(age, span)

    def test_iteration_ends_with_an_extractors_games_but_get_next_waits_for_more(self):
        positions = sum(len(game) for game in read_games(self.games))
        with DataLoader(parsed(ONE_PASS % self.games)) as loader:
            self.assertEqual(sum(1 for _ in loader.batches("test")), positions // 100)
            self.assertIsNone(loader.maybe_get_next("test"))
            with self.assertLogs("tabiya") as logs:
                arrival = threading.Thread(
                    target=lambda: (
                        eventually(lambda: bool(logs.output)),
                        (self.games / "more.tar").symlink_to(DEMO_GAMES),
                    )
                )
                arrival.start()
                self.assertEqual(len(loader.get_next("test")[0]), 100)
                arrival.join()

    def test_bad_games_are_logged_and_none_but_those_is_an_error(self):
        (self.games / "demo.tar").unlink()
        (self.games / "bad\x1b.gz").write_bytes(b"junk")
        with self.assertLogs("tabiya") as logs, DataLoader(self.config) as loader:
            self.assertRaises(RuntimeError, loader.get_next)
        self.assertIn(r"bad\x1b.gz", logs.output[0])

    def test_a_forked_process_is_told_why_it_gets_no_batch_and_can_exit(self):
        script = f"""if True:
            import os
            from tabiya.dataloader import DataLoader
            loader = DataLoader.from_file({str(TINY)!r})
            loader.start()
            if os.fork():
                raise SystemExit(os.waitstatus_to_exitcode(os.wait()[1]))
            loader.get_next()
        """
        self.assertIn(
            "num_workers", self.run_program(sys.executable, "-c", script, status=1).stderr
        )

    def test_ctrl_c_ends_a_wait_and_a_waiting_daemon_thread_does_not_spoil_the_exit(self):
        (self.games / "demo.tar").unlink()
        script = f"""if True:
            import threading
            from tabiya.dataloader import DataLoader
            loader = DataLoader.from_file({str(TINY)!r}, wait_for_games=True)
            loader.start()
            threading.Thread(target=loader.get_next, daemon=True).start()
            try:
                threading.Timer(0.2, print, ["waiting"]).start()
                next(iter(loader))
            except KeyboardInterrupt:
                print("interrupted")
        """
        with subprocess.Popen(
            [sys.executable, "-uc", script],
            cwd=self.folder,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        ) as child:
            self.assertEqual(child.stdout.readline(), "waiting\n")
            child.send_signal(signal.SIGINT)
            self.assertEqual(child.communicate(timeout=60)[0], "interrupted\n")
        self.assertEqual(child.returncode, 0)
