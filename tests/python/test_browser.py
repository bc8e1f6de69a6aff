"""Opens the board and the reports in a headless Chromium, and checks the server's refusals."""

import http.client
import io
import json
import os
import random
import shutil
import socket
import unittest
from contextlib import contextmanager
from urllib.parse import urlsplit

import chess.pgn
from selenium import webdriver
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.ui import Select, WebDriverWait

from support import InFolder

PRESET = ("train", "--preset", "tiny", "--data", "data", "--batch-size", "8", "--threads", "1")
MARKUP = "<img src=x onerror=alert(1)><!--<script>{{data}}"
# Black's king is shut in on the h-file, so the game ends alike whatever the net plays.
FORCED_WIN = "7k/1P6/8/8/8/8/6R1/R3K3 w Q - 0 1"

needs_browser = unittest.skipUnless(
    shutil.which("chromedriver") or os.environ.get("CI") == "true", "there is no chromedriver"
)


def games_of_a_player(count):
    """NAME opens with 1. e4 e5 2. f4, and then both sides move at random."""
    choose = random.Random(1).choice
    for _ in range(count):
        board = chess.Board()
        for move in ("e4", "e5", "f4"):
            board.push_san(move)
        while board.ply() < 16 and not board.is_game_over():
            board.push(choose(list(board.legal_moves)))
        game = chess.pgn.Game.from_board(board)
        game.headers.update(White="NAME", Result=board.result().replace("*", "1-0"))
        yield f"{game}\n\n"


class WithServer(InFolder):
    @contextmanager
    def serving(self, *words):
        with self.started("tabiya", "play", *words, "--port", "0", "--no-browser") as child:
            yield child.stdout.readline().strip()
        self.assertEqual(child.returncode, 0)


@needs_browser
class Pages(WithServer):
    @classmethod
    def setUpClass(cls):
        options = webdriver.ChromeOptions()
        for argument in (
            "--headless",
            "--no-sandbox",
            "--disable-gpu",
            "--disable-dev-shm-usage",
            "--window-size=1280,1400",
            "--force-prefers-reduced-motion",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        ):
            options.add_argument(argument)
        options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
        service = webdriver.ChromeService(shutil.which("chromedriver") or "/usr/bin/chromedriver")
        cls.browser = cls.enterClassContext(webdriver.Chrome(options, service))

    def tearDown(self):
        log = self.browser.get_log("browser")
        self.assertEqual([entry for entry in log if entry["level"] == "SEVERE"], [])

    def find(self, selector):
        return self.browser.find_element("css selector", selector)

    def count(self, selector):
        return len(self.browser.find_elements("css selector", selector))

    def settle(self):
        WebDriverWait(self.browser, 60, poll_frequency=0.02).until(
            lambda _: self.count("[aria-busy=false]")
        )

    def click(self, selector):
        WebDriverWait(self.browser, 60, poll_frequency=0.02).until(
            lambda _: self.find(selector).is_displayed()
        )
        self.find(selector).click()
        self.settle()

    def type(self, selector, text):
        self.find(selector).send_keys(Keys.CONTROL, "a")
        self.find(selector).send_keys(text, Keys.ENTER)
        self.settle()

    def choose(self, selector, text):
        Select(self.find(selector)).select_by_visible_text(text)
        self.settle()

    def point_at(self, actions, square):
        """White is at the bottom."""
        board = self.find("#board")
        file, rank = "abcdefgh".index(square[0]), int(square[1]) - 1
        side = board.size["width"] / 8
        return actions.move_to_element_with_offset(board, (file - 3.5) * side, (3.5 - rank) * side)

    def drag(self, origin, target):
        actions = ActionChains(self.browser, duration=0)
        self.point_at(self.point_at(actions, origin).click_and_hold(), target).release().perform()
        self.settle()

    def game(self):
        game = chess.pgn.read_game(io.StringIO(self.find("#pgn").get_property("value")))
        self.assertEqual(game.errors, [])
        return game

    def charts(self):
        """Returns the labels of each chart's lines, keyed by its title."""
        return self.browser.execute_script("""
            return Object.fromEntries(Object.values(Chart.instances).map((chart) => [
              chart.canvas.closest("figure").querySelector("h3").textContent,
              chart.data.datasets.filter((each) => each.line).map((each) => each.line.label)]));""")

    def open_report(self, file):
        self.browser.get((self.folder / file).as_uri())
        self.assertEqual(self.count(".problem"), 0)
        self.assertEqual(self.count("#positions .board"), 6)
        self.assertGreaterEqual(self.count("#positions .arrow"), 6)

    def test_a_game_against_the_net_ends_after_castling_and_a_promotion(self):
        self.tabiya(*PRESET, "--steps", "3", "--out", MARKUP)
        with self.serving(MARKUP) as address:
            self.browser.get(address)
            self.settle()
            self.assertEqual(self.find("h1").text, MARKUP)
            self.choose("#level", "Search 100 nodes")
            self.click("summary")
            self.type("#fen", "8/8/8/8/8/8/8/8 w - -")
            self.assertIn("king", self.find("#fen-error").text)
            self.type("#fen", FORCED_WIN)
            self.drag("e1", "e3")
            self.assertEqual(self.count("#moves button"), 0)
            self.drag("e1", "c1")
            self.drag("b7", "b8")
            self.click("#promotion [aria-label=knight]")
            self.assertIn("b8=N", self.find("#moves").text)
            self.click("#take-back")
            self.assertEqual(self.count("#moves button"), 2)
            self.type("#move", "b8=Q")
            self.click("#analyse")
            self.assertGreaterEqual(self.count("#board .arrow"), 1)
            self.assertIn("White wins", self.find(".wdl").get_attribute("aria-label"))
            self.browser.refresh()
            self.settle()
            # The cursor starts on e2.
            keys = [Keys.DOWN, Keys.DOWN, Keys.LEFT, Keys.ENTER, *[Keys.RIGHT] * 4, Keys.ENTER]
            self.browser.execute_script("document.getElementById('board').focus()")
            ActionChains(self.browser).send_keys(*keys).perform()
            self.settle()
            self.assertEqual(self.find("#status").text, "Checkmate. You win")
            game = self.game()
            self.assertEqual(str(game.mainline_moves()), "1. O-O-O Kh7 2. b8=Q Kh6 3. Rh1#")
            self.assertEqual((game.headers["Result"], game.headers["Black"]), ("1-0", MARKUP))

            self.choose("#level", "Human mode")
            self.choose("#side", "Black")
            self.click("#new-game")
            self.assertEqual(len(list(self.game().mainline_moves())), 1)
            self.type("#move", "Ke5")
            self.assertIn("Ke5", self.find("#move-error").text)

            self.browser.get(self.find("#report").get_property("href"))
            self.assertEqual(self.find("h1").text, MARKUP)
            self.assertEqual(self.count("img"), 0)

    def test_a_whole_game_is_played_for_both_sides(self):
        moves = "e2e4 d7d5 e4e5 f7f5 e5f6 b8c6 g1f3 a7a6 f1e2 a6a5 e1h1 a5a4 f6g7 a4a3 g7h8"
        with self.serving(self.make_net("net.pb.gz")) as address:
            self.browser.get(address)
            self.settle()
            self.assertFalse(self.find("#report").is_displayed())
            self.choose("#side", "Both sides")
            for move in moves.split():
                self.drag(move[:2], move[2:])
            self.click("#promotion [aria-label=queen]")
            for move in ("h6", "Ne5", "b6", "Bh5#"):
                self.type("#move", move)
            self.assertEqual(self.find("#status").text, "Checkmate. White wins")
            self.assertTrue(self.game().end().board().is_checkmate())
            self.click("summary")
            self.type("#fen", Keys.BACKSPACE)
            self.assertIn("FEN", self.find("#fen-error").text)
            self.click("#back")
            self.assertEqual(self.find("#moves [aria-current]").text, "b6")
            self.assertEqual(self.game().headers["Result"], "1-0")

    def test_reports_of_a_preset_and_of_two_runs(self):
        result = self.tabiya(*PRESET, "--steps", "20", "--out", "a")
        self.open_report(result["report"])
        self.assertIn("held-out loss", self.find("#verdict").text)
        self.assertRegex(self.find(".command code").text, "^tabiya play .*/a$")
        self.assertEqual(self.charts()["Loss"], ["train", "held-out"])
        self.assertLessEqual({"Learning rate", "Positions a second"}, self.charts().keys())
        ActionChains(self.browser, duration=0).move_to_element(self.find("canvas")).perform()
        hover = "return Chart.getChart(document.querySelector('canvas')).tooltip.body"
        lines = WebDriverWait(self.browser, 60).until(lambda _: self.browser.execute_script(hover))
        self.assertRegex(str(lines), r"train: \d.*held-out: \d")

        (self.folder / "p.csv").write_text("one,7k/8/6K1/8/8/8/8/R7 b - - 0 1,h8g8 a1a8,900\n")
        config = self.folder / "a/config.textproto"
        metrics = f"""metrics {{
            metric {{ name: "elo" period: 5 match {{ opponent: "{result["net"]}" games: 2 }} }}
            metric {{ name: "puzzles" period: 5 puzzles {{ path: "p.csv" }} }}"""
        text = config.read_text().replace(f"{self.folder}/a/", "b/").replace("metrics {", metrics)
        (self.folder / "b.textproto").write_text(text)
        self.tabiya("train", "--config", "b.textproto", "--steps", "5", "--threads", "1")
        self.open_report(self.tabiya("report", "a", "b.textproto")["report"])
        self.assertEqual(len(self.charts()["Loss"]), 4)
        self.assertLessEqual({"Elo in matches", "Puzzles solved"}, self.charts().keys())
        self.assertIn("metrics.metric[elo].match.games", self.find("#differences").text)
        Select(self.find("#run")).select_by_index(1)
        self.assertIn("b/nets/", self.find("dl").text)

    def test_the_report_of_a_fine_tune_and_its_board(self):
        (self.folder / "my.pgn").write_text("".join(games_of_a_player(150)))
        games = ("--pgn", "my.pgn", "--player", "NAME", "--steps", "4", "--threads", "1")
        result = self.tabiya("train", "--from", self.make_net("base.pb.gz"), *games, "--out", "me")
        self.open_report(result["report"])
        self.assertIn(f"{result['move_match']['after']:.1%}", self.find("#verdict").text)
        self.assertIn("Opening", self.find("#phases").text)
        self.assertIn("1. e4 e5 2. f4", self.find("#repertoire").text)
        self.assertEqual(self.count("#repertoire .arrow"), self.count("#repertoire .board"))
        onto_input = ("--output", "me/personal.json", "--overwrite")
        self.run_program("tabiya", "report", "me", *onto_input, status=1)
        with self.serving("me") as address:
            self.browser.get(address)
            self.settle()
            self.assertEqual(self.find("h1").get_attribute("title"), "best.pb.gz")
            self.assertEqual(Select(self.find("#level")).first_selected_option.text, "Human mode")

    def test_the_report_of_self_play(self):
        short = ("--nodes", "2", "--batch-size", "16", "--rounds", "3", "--out", "self")
        steps = ("--set", "training.schedule.steps_per_network=8")
        run = self.tabiya("train", "--preset", "tiny", "--selfplay", *short, *steps)
        self.open_report(run["report"])
        self.assertIn("Elo against the first one", self.find("#verdict").text)
        self.assertLessEqual(
            {"Elo against the first net", "Draws in self-play"}, set(self.charts())
        )


class Server(WithServer):
    def test_it_answers_only_its_own_page_and_small_requests(self):
        with self.serving(self.make_net("net.pb.gz")) as address:
            port = urlsplit(address).port
            self.assertEqual(address, f"http://127.0.0.1:{port}/")

            def ask(path, body=None, **headers):
                connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
                self.addCleanup(connection.close)
                names = {name.replace("_", "-"): value for name, value in headers.items()}
                connection.request("GET" if body is None else "POST", path, body, names)
                return connection.getresponse()

            self.assertEqual(ask("/", Host=f"localhost:{port}").status, 200)
            self.assertEqual(ask("/game", "{}", Origin=address[:-1]).status, 200)
            self.assertEqual(ask("/", Host=f"localhost.example:{port}").status, 403)
            for origin in ("null", "http://127.0.0.1:1", "https://site.example"):
                self.assertEqual(ask("/game", "", Origin=origin).status, 403)
            for path in ("/net.pb.gz", "/../net.pb.gz", "/play.js", "/report"):
                self.assertEqual(ask(path).status, 404)
            self.assertEqual(ask("/game", " " * 40_000).status, 413)
            self.assertEqual(ask("/game", "", Transfer_Encoding="chunked").status, 411)
            for body in ("{", "[]", '{"moves": 1}', "[" * 15_000 + "]" * 15_000):
                self.assertEqual(ask("/game", body).status, 400)
            for request in ({"moves": ["e2e5"]}, {"reply": 10**9}, {"move": "e4 e5"}):
                self.assertIn("error", json.load(ask("/game", json.dumps(request))))

            # A refused request's body is not taken for a second request.
            inner = "GET / HTTP/1.1\r\nHost: localhost\r\n\r\n"
            with socket.create_connection(("127.0.0.1", port), timeout=60) as raw:
                raw.sendall(f"POST /game HTTP/1.1\r\nContent-Length: {len(inner)}\r\n\r\n".encode())
                answer = raw.makefile("rb").read()
            self.assertIn(b"403", answer)
            self.assertIn(b"Connection: close", answer)

            taken = self.run_program("tabiya", "play", "net.pb.gz", f"--port={port}", status=1)
            self.assertIn("cannot listen", taken.stderr)


class ReportFile(InFolder):
    def test_a_run_spares_another_file_of_that_name_and_goes_on(self):
        (self.folder / "run").mkdir()
        file = self.folder / "run/report.html"
        file.write_text("mine")
        result = self.run_program("tabiya", *PRESET, "--steps", "2", "--out", "run")
        self.assertIn("the report is not updated", result.stderr)
        self.assertRegex(result.stdout, r"tabiya play run\n$")
        self.run_program("tabiya", "report", "run", status=1)
        self.assertEqual(file.read_text(), "mine")
        self.tabiya("report", "run", "--overwrite")
        self.tabiya(*PRESET, "--steps", "4", "--out", "run")
        self.assertIn("Finished at step 4", file.read_text())

    def test_a_run_that_diverges_leaves_a_report_that_says_so(self):
        rate = ("--set", "training.lr_schedule[0].lr[1]=50")
        self.run_program("tabiya", *PRESET, *rate, "--steps", "30", "--out", "run", status=1)
        self.assertIn("weights have diverged", (self.folder / "run/report.html").read_text())
