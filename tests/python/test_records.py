import gzip
import tarfile

import numpy as np

from support import DEMO_GAMES, InFolder
from tabiya.records import RECORD, read_games


class Records(InFolder):
    def test_records_are_the_stored_bytes(self):
        with tarfile.open(DEMO_GAMES) as tar:
            stored = [tar.extractfile(member).read() for member in tar if ".gz" in member.name]
        games = list(read_games(self.games))
        self.assertEqual(len(games), len(stored))
        for game, data in zip(games, stored, strict=True):
            rows = game.view(np.uint8).reshape(len(game), 8396)
            self.assertEqual(rows[:, :8356].tobytes(), gzip.decompress(data))

        offsets = {"planes": 7440, "rule50_count": 8277, "result_q": 8308, "visits": 8340}
        offsets |= {"q_st": 8352, "next_played_idx": 8362}
        self.assertEqual({name: RECORD.fields[name][1] for name in offsets}, offsets)
        np.testing.assert_allclose(games[0]["probabilities"].clip(0).sum(1), 1, rtol=1e-4)

    def test_v7_records_can_be_written_and_read_again(self):
        game = next(read_games(DEMO_GAMES))
        game["version"] = 7
        game["d_st"] = 0.25
        (self.folder / "game.gz").write_bytes(gzip.compress(game.tobytes()))
        [again] = read_games(self.folder / "game.gz")
        self.assertEqual(again.tobytes(), game.tobytes())

    def test_a_bad_game_is_named_or_skipped(self):
        (self.games / "bad.gz").write_bytes(b"junk")
        with self.assertRaisesRegex(RuntimeError, r"bad\.gz"):
            list(read_games(self.games))
        with self.assertLogs("tabiya"):
            self.assertEqual(len(list(read_games(self.games, skip_bad=True))), 200)
        with self.assertRaisesRegex(RuntimeError, "no such"):
            list(read_games(self.folder / "missing", skip_bad=True))
