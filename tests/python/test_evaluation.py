from support import InFolder
from tabiya.evaluation import Evaluator

CASTLING = "r3k2r/8/8/8/8/8/8/R3K2R w KQkq - 0 1"


class Evaluation(InFolder):
    def setUp(self):
        super().setUp()
        self.path = self.make_net("net.pb.gz")
        self.net = Evaluator(self.path)

    def test_it_agrees_with_the_program(self):
        expected = self.tabiya("position", "--net", "net.pb.gz", "--moves", "e2e4", "c7c5")
        found = self.net.evaluate(moves=["e2e4", "c7c5"])
        for name in ("q", "d", "moves_left"):
            self.assertAlmostEqual(getattr(found, name), expected[name], places=6)
        self.assertEqual(found.policy, {move["move"]: move["p"] for move in expected["policy"]})
        self.assertEqual(list(found.policy.values()), sorted(found.policy.values(), reverse=True))

    def test_many_positions_keep_their_order(self):
        found = self.net.evaluate_many([CASTLING, (CASTLING, ["e1g1"])] * 150)
        self.assertEqual(["e1g1" in each.policy for each in found], [True, False] * 150)
        self.assertAlmostEqual(found[-2].q, self.net.evaluate(CASTLING).q, places=5)

    def test_auto_precision_is_close(self):
        fast = Evaluator(self.path, precision="auto").evaluate(CASTLING)
        exact = self.net.evaluate(CASTLING)
        self.assertAlmostEqual(fast.q, exact.q, delta=0.005)
        self.assertEqual(set(fast.policy), set(exact.policy))
        self.assertRaisesRegex(ValueError, "f32", Evaluator, self.path, precision="int8")

    def test_bad_input_is_named(self):
        self.assertRaisesRegex(ValueError, "e2e5", self.net.evaluate, moves=["e2e5"])
        self.assertRaises(ValueError, self.net.evaluate, "8/8 w")
        self.assertRaisesRegex(RuntimeError, "demo.tar", Evaluator, self.games / "demo.tar")
