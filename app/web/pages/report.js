/* global Board, bars, byId, chartSections, copyText, data, element, percent, shape, swatch */
/* global wdlBar */
"use strict";

const muted = (text) => element("p", {class: "muted"}, text);
const count = (number) => number.toLocaleString("en");
const points = (share) => (share < 0 ? "−" : "+") + Math.abs(100 * share).toFixed(1);

function section(title, note, ...children) {
  return element("section", {},
    element("div", {class: "heading"}, element("h2", {}, title), note ? muted(note) : null),
    ...children);
}

function table(heads, rows, attributes) {
  return element("div", {class: "card scroll"}, element("table", attributes,
    element("thead", {}, element("tr", {}, heads.map((head) => element("th", {}, head)))),
    element("tbody", {}, rows.map((row) =>
      element("tr", {}, row.map((cell) => element("td", {}, cell)))))));
}

function commandRow({purpose, line}) {
  const code = element("code", {}, line);
  const button = element("button", {}, "Copy");
  button.onclick = () => copyText(button, code);
  return element("div", {class: "command"}, muted(purpose), code, button);
}

function figures(verdict, attributes) {
  return element("div", {class: "figures"}, verdict.figures.map(({label, value, note}) =>
    element("div", attributes, muted(label), element("strong", {}, value), muted(note))));
}

function runCard({name, verdict}, index) {
  return element("div", {class: "card run"},
    element("div", {class: "heading"}, element("h3", {}, swatch(index), name),
      muted(verdict.status)),
    element("p", {}, verdict.text), figures(verdict, {}));
}

function header(title) {
  const {verdict, runs} = data;
  const time = Math.max(...runs.map((run) => run.time));
  const date = new Date(1000 * time).toLocaleString([], {dateStyle: "medium", timeStyle: "short"});
  return element("header", {},
    element("div", {class: "heading"}, element("span", {class: "brand"}, "tabiya"),
      muted(time ? `${verdict.status} · ${date}` : verdict.status)),
    element("h1", {}, title),
    element("div", {class: verdict.is_warning ? "card verdict warning" : "card verdict"},
      element("p", {id: "verdict"}, verdict.text), verdict.commands.map(commandRow)),
    runs.length === 1 ? figures(verdict, {class: "card"})
      : element("div", {class: "grid halves"}, runs.map(runCard)),
    runs.flatMap((run) => run.problems.map((problem) =>
      element("p", {class: "card problem"}, `Left out of this report: ${problem}`))));
}

/** Draws a position from the side that is to move. */
function boardCard(title, note, position, arrows, ...below) {
  const board = new Board(shape("svg", {role: "img", "aria-label": position.fen}));
  board.isFlipped = position.to_move === "Black";
  board.draw(position, arrows);
  return element("figure", {class: "card"}, board.svg,
    element("figcaption", {}, element("h3", {}, title), muted(note)), ...below);
}

function phaseCard({label, positions, move_match: match}) {
  return element("div", {class: "card phase"},
    element("div", {class: "heading"}, element("h3", {}, label),
      muted(`${count(positions)} positions`)),
    bars([["Before", match.before, true], ["After", match.after]]),
    element("p", {}, element("strong", {}, `${points(match.after - match.before)} points `),
      element("span", {class: "muted"},
        `${points(match.gain_low)} to ${points(match.gain_high)} (95%)`)));
}

function moveMatch({phases, held_out_games: games, learned_held_out: hasLearnedThem}) {
  return section("Move match by phase",
    `How often the net's first choice is the move that was played, in ${count(games)} held-out ` +
    `games.${hasLearnedThem ? " The final net then learned those too." : ""}`,
    element("div", {class: "grid phases", id: "phases"}, phases.map(phaseCard)));
}

function repertoire(lines) {
  return section("Repertoire",
    "How often the player chose each move, and the net before and after training.",
    element("div", {class: "boards small", id: "repertoire"}, lines.map((line) =>
      boardCard(line.text, `${percent(line.share, 0)} of ${count(line.games)} games`,
        line.position, [{...line.move, p: line.share}],
        bars([["Player", line.share, true], ["Before", line.before, true],
          ["After", line.after]])))));
}

function personalSections({personal}) {
  if (!personal) return [];
  return [
    ...(personal.phases.length ? [moveMatch(personal)] : []),
    ...(personal.repertoire.length ? [repertoire(personal.repertoire)] : []),
  ];
}

function positionSections({positions}) {
  if (!positions) return [];
  return [section("What the net thinks",
    "Its likeliest moves, and the chances of White, a draw and Black, with no search.",
    element("div", {class: "boards", id: "positions"},
      positions.map(({title, position, evaluation: {policy, wdl}}) =>
        boardCard(title, `${position.to_move} to move`, position, policy.slice(0, 3),
          wdl ? wdlBar(wdl) : null, bars(policy.slice(0, 3).map((move) => [move.san, move.p]))))))];
}

function setupSection(run) {
  const facts = (title, rows) => element("div", {class: "card"}, element("h3", {}, title),
    element("dl", {}, rows.flatMap(([name, value]) =>
      [element("dt", {}, name), element("dd", {}, value)])));
  return section("Setup", "",
    element("div", {class: "grid halves"}, facts("Model", run.model), facts("Data", run.data)),
    element("details", {class: "card"}, element("summary", {}, "Config"),
      element("pre", {}, run.config)));
}

function differences() {
  const title = "How the configs differ";
  if (data.differences.length === 0) return section(title, "They are the same.");
  return section(title, "",
    table(["Field", ...data.runs.map((run, index) => [swatch(index), run.name])],
      data.differences.map(({path, values}) =>
        [element("code", {}, path), ...values.map((value) => value || "—")]),
      {class: "differences", id: "differences"}));
}

/** Returns the sections that show one run at a time, under a menu of the runs. */
function runChooser() {
  const menu = element("select", {id: "run", "aria-label": "Run"},
    data.runs.map((run) => element("option", {}, run.name)));
  let shown = [];
  const heading = element("div", {class: "heading"}, element("h2", {}, "One run in detail"), menu);
  const sectionsOf = (run) =>
    [...personalSections(run), ...positionSections(run), setupSection(run)];
  menu.onchange = () => {
    for (const node of shown) node.remove();
    shown = sectionsOf(data.runs[menu.selectedIndex]);
    heading.after(...shown);
  };
  shown = sectionsOf(data.runs[0]);
  return [heading, ...shown];
}

function start() {
  const title = data.runs.map((run) => run.name).join(" vs ");
  const [run] = data.runs;
  document.title = `${title} · tabiya`;
  byId("report").append(header(title), ...(data.runs.length > 1
    ? [...chartSections(), differences(), ...runChooser()]
    : [...personalSections(run), ...chartSections(), ...positionSections(run), setupSection(run)]));
}
start();
