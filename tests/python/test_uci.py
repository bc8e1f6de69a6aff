"""Drives the engine with python-chess, which is how lichess-bot drives it."""

import os
import shutil
from time import monotonic

import chess
import chess.engine
import chess.pgn
from chess.engine import Limit, SimpleEngine

from support import ENVIRONMENT, SHARED, InFolder, needs_shared

STOCKFISH = shutil.which("stockfish", path=os.environ["PATH"] + ":/usr/games")
#: The options of lichess-bot's default config.
LICHESS_BOT = {
    "Move Overhead": 100,
    "Threads": 4,
    "Hash": 512,
    "SyzygyPath": "./syzygy/",
    "UCI_ShowWDL": True,
}
BASE, INCREMENT = 3.0, 0.02
#: Milliseconds of the clock that stay unused, so that a busy machine cannot lose a game.
OVERHEAD = 1500


class Uci(InFolder):
    def start(self, command):
        engine = SimpleEngine.popen_uci(command, cwd=self.folder, env=ENVIRONMENT, timeout=60)
        self.addCleanup(engine.close)
        return engine

    def start_ours(self, net=None):
        if net is None:
            self.make_net("net.pb.gz")
        else:
            (self.folder / net.name).symlink_to(net)
        engine = self.start("tabiya-uci")
        engine.configure(LICHESS_BOT)
        engine.configure({"Move Overhead": OVERHEAD})
        engine.ping()
        return engine

    def start_stockfish(self):
        if STOCKFISH is None and os.environ.get("CI") != "true":
            self.skipTest("Stockfish is not installed")
        engine = self.start(STOCKFISH)
        engine.configure({"Skill Level": 3})
        return engine

    def play_game(self, ours, theirs, color, board, ponder=False):
        """python-chess raises an error for an illegal move, even in a variation."""
        clocks = {chess.WHITE: BASE, chess.BLACK: BASE}
        game = object()
        while not (board.is_game_over() or board.is_repetition() or board.is_fifty_moves()):
            is_ours = board.turn == color
            limit = Limit(
                white_clock=clocks[chess.WHITE],
                black_clock=clocks[chess.BLACK],
                white_inc=INCREMENT,
                black_inc=INCREMENT,
            )
            start = monotonic()
            result = (ours if is_ours else theirs).play(
                board, limit, game=game, ponder=ponder and is_ours, info=chess.engine.INFO_ALL
            )
            clocks[board.turn] -= monotonic() - start
            if is_ours:
                self.assertGreater(clocks[color], 0, f"lost on time in {board.fen()}")
                self.assertEqual(result.info["pv"][0], result.move)
                self.assertEqual(result.info["wdl"].relative.total(), 1000)
            clocks[board.turn] = max(clocks[board.turn], 0) + INCREMENT
            self.assertIn(result.move, board.legal_moves)
            board.push(result.move)

    def test_whole_games_against_stockfish(self):
        ours, stockfish = self.start_ours(), self.start_stockfish()
        self.play_game(ours, stockfish, chess.WHITE, chess.Board())
        self.play_game(ours, stockfish, chess.BLACK, chess.Board.from_chess960_pos(7), ponder=True)

    @needs_shared
    def test_maia_against_stockfish_with_tablebases_and_pondering(self):
        (self.folder / "syzygy").symlink_to(SHARED / "syzygy")
        ours, stockfish = self.start_ours(SHARED / "nets/maia-1900.pb.gz"), self.start_stockfish()
        self.play_game(ours, stockfish, chess.BLACK, chess.Board(), ponder=True)
        self.play_game(ours, stockfish, chess.WHITE, chess.Board.from_chess960_pos(400))
        ending = chess.Board("8/8/8/4k3/8/8/8/KBN5 w - - 0 1")
        self.play_game(ours, stockfish, chess.WHITE, ending)
        self.assertTrue(ending.is_checkmate(), ending.fen())

    def test_analysis_stops_and_quits_in_mid_search(self):
        engine = self.start_ours()
        with engine.analysis(chess.Board(), multipv=3) as analysis:
            next(info for info in analysis if info.get("multipv") == 3)
            analysis.stop()
            self.assertIn(analysis.wait().move, chess.Board().legal_moves)
            self.assertEqual(len({line["pv"][0] for line in analysis.multipv}), 3)
        mate = engine.analyse(chess.Board("7k/8/6K1/8/8/8/8/R7 w - - 0 1"), Limit(mate=1))
        self.assertEqual(mate["score"].relative, chess.engine.Mate(1))

        pipes = {"input": "position startpos\ngo infinite\nisready\nquit\n"}
        lines = self.run_program("tabiya", "uci", **pipes).stdout.splitlines()
        self.assertIn("readyok", lines)
        self.assertEqual([line.startswith("bestmove") for line in lines].count(True), 1)

    def test_a_match_against_stockfish_writes_games_that_others_read(self):
        self.start_stockfish()
        self.make_net("net.pb.gz")
        (self.folder / "960.epd").write_text(chess.Board.from_chess960_pos(7).epd())
        words = ["--games", "2", "--time-control", "3+0.02", "--book", "960.epd", "--pgn", "g.pgn"]
        words += ["--a", f"Move Overhead={OVERHEAD}", "--b", "Nodes=1000"]
        result = self.tabiya("match", "net.pb.gz", "uci:stockfish", *words)
        self.assertEqual((result["losses"], result["forfeits"]), (2, {"a": {}, "b": {}}))
        with (self.folder / "g.pgn").open() as games:
            game = chess.pgn.read_game(games)
        self.assertEqual(game.errors, [])
        self.assertTrue(game.end().board().is_checkmate())
