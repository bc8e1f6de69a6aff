import signal

from support import InFolder
from tabiya import play

MATE = "7k/8/6K1/8/8/8/8/R7 w - - 0 1"


class Play(InFolder):
    def setUp(self):
        super().setUp()
        self.net = self.make_net("net.pb.gz")

    def test_the_search_agrees_with_the_program(self):
        engine = play.Engine(self.net, {"Threads": 1, "Precision": "f32"})
        found = engine.search(moves=["e2e4"], nodes=200)
        expected = self.tabiya("position", "--net", self.net, "--moves", "e4", "--nodes", "200")
        self.assertEqual(
            [(move.move, move.visits) for move in found.moves],
            [(move["move"], move["visits"]) for move in expected["search"]["moves"]],
        )
        mate = engine.search(MATE, nodes=2000)
        self.assertEqual((mate.move, mate.moves[0].mate, mate.moves[0].line), ("a1a8", 1, ["a1a8"]))
        self.assertIsNone(engine.search(MATE, ["a1a8"], nodes=1).move)

    def test_a_match_agrees_with_the_program(self):
        found = play.match(self.net, self.net, games=2, a_options={"Nodes": 4})
        words = ("--games", "2", "--a", "Nodes=4", "--pgn", "games.pgn")
        expected = self.tabiya("match", self.net, self.net, *words)
        self.assertEqual((found.wins, found.elo_low), (expected["wins"], expected["elo_low"]))
        self.assertEqual(found.pgn[-200:], (self.folder / "games.pgn").read_text()[-200:])

    def test_puzzles(self):
        file = self.folder / "puzzles.csv"
        file.write_text("one,7k/8/6K1/8/8/8/8/R7 b - - 0 1,h8g8 a1a8,900,0,0,0,mate\n")
        found = play.puzzles(self.net, file, nodes=2000)
        self.assertEqual((found.puzzles, found.solved, found.themes["mate"].solved), (1, 1, 1))

    def test_ctrl_c_ends_a_search_and_a_match(self):
        self.addCleanup(signal.signal, signal.SIGALRM, signal.getsignal(signal.SIGALRM))
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        engine = play.Engine(self.net)
        for work in (
            lambda: engine.search(seconds=1000),
            lambda: play.match(self.net, self.net, time_control="1000"),
        ):
            with self.assertRaises(KeyboardInterrupt):
                signal.setitimer(signal.ITIMER_REAL, 0.3)
                work()
        self.assertEqual(engine.search(nodes=5).nodes, 5)

    def test_bad_input_is_named(self):
        self.assertRaisesRegex(ValueError, "Hash", play.Engine, self.net, {"Hsah": 1})
        self.assertRaisesRegex(ValueError, "limit", play.Engine(self.net).search)
        self.assertRaisesRegex(ValueError, "even", play.match, self.net, self.net, games=3)
        self.assertRaisesRegex(ValueError, "10", play.match, self.net, self.net, time_control="x")
        self.assertRaisesRegex(RuntimeError, "gone", play.match, self.net, "gone")
