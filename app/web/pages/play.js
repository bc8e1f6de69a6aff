/* global Board, BoardInput, bars, byId, copyText, data, element, wdlBar */
"use strict";

const board = new Board(byId("board"));
const input = new BoardInput(board, (move, isDragged) => update({move: move.uci}, {isDragged}));
const SETTINGS = ["side", "level"];
const STORAGE_KEY = `game against ${data.name}`;

/** The server's last answer. */
let game = {moves: []};
/** Only the answer to the latest request counts. */
let requests = 0;

const netSide = () => ({White: "Black", Black: "White", Both: ""}[byId("side").value]);
const isLatest = () => game.ply === game.moves.length;
const isNetToMove = () => game.position.to_move === netSide();
const gameRequest = () => ({fen: game.fen, moves: game.moves.map((move) => move.uci)});

async function ask(request) {
  try {
    const response = await fetch("game", {
      method: "POST",
      headers: {"Content-Type": "application/json"},
      body: JSON.stringify(request),
    });
    if (response.ok) return await response.json();
    return {error: `The server failed (${response.status}): ${await response.text()}`};
  } catch (error) {
    return {error: "The server does not answer. Start tabiya play again, and reload this page."};
  }
}

/** Sends the game with a change, draws the answer, and lets the net move. False if it fails. */
async function update(change, {isDragged = false, errorId = "move-error"} = {}) {
  const number = ++requests;
  byId("game").setAttribute("aria-busy", "true");
  const answer = await ask({...gameRequest(), ply: game.ply, net_plays: netSide(), ...change});
  if (number !== requests) return true;
  for (const id of ["move-error", "fen-error"]) byId(id).textContent = "";
  const slides = !answer.error && answer.ply === game.ply + 1 && !isDragged;
  if (answer.error) byId(errorId).textContent = answer.error;
  else game = answer;
  if (!game.position) return false;
  draw();
  if (slides) slide(game.position.last);
  const hasFailedToReply = answer.error && "reply" in change;
  if (isLatest() && isNetToMove() && !game.ending && !hasFailedToReply) {
    // The pause lets the player's own move be seen, and an error stays until it is read.
    setTimeout(() => {
      if (number === requests) update({reply: Number(byId("level").value)});
    }, answer.error ? 2000 : 200);
  } else {
    byId("game").setAttribute("aria-busy", "false");
  }
  return !answer.error;
}

function slide({from, to}) {
  const piece = board.pieceOn(to);
  if (!piece || matchMedia("(prefers-reduced-motion)").matches) return;
  const [start, end] = [board.corner(from), board.corner(to)];
  piece.animate({transform: [`translate(${start.x - end.x}px, ${start.y - end.y}px)`, "none"]},
    {duration: 160, easing: "ease-out"});
}

function statusText() {
  if (!isLatest()) return `Earlier position, ${game.position.to_move} to move`;
  if (game.ending) {
    const winner = {"1-0": "White", "0-1": "Black"}[game.ending.result];
    if (!winner) return `Draw by ${game.ending.cause}`;
    if (!netSide()) return `Checkmate. ${winner} wins`;
    return winner === netSide() ? "Checkmate. The net wins" : "Checkmate. You win";
  }
  if (isNetToMove()) return "The net is thinking…";
  const turn = netSide() ? "Your move" : `${game.position.to_move} to move`;
  return game.position.check ? `Check. ${turn}` : turn;
}

function drawMoves() {
  const rows = [];
  game.moves.forEach((move, index) => {
    if (index === 0 || move.side === "White") {
      rows.push(element("li", {}, element("span", {}, `${move.number}.`)));
    }
    const button = element("button", {class: move.side, tabindex: -1}, move.san);
    if (index + 1 === game.ply) button.setAttribute("aria-current", "step");
    button.onclick = () => update({ply: index + 1});
    rows[rows.length - 1].append(button);
  });
  byId("moves").replaceChildren(...rows);
  const current = byId("moves").querySelector("[aria-current]");
  byId("moves").scrollTop = current ? current.offsetTop - 52 : 0;
}

function drawAnalysis(evaluation) {
  byId("analysis").hidden = !evaluation;
  if (!evaluation) return;
  byId("analysis").replaceChildren(
    element("div", {class: "outcomes muted"},
      ["White wins", "Draw", "Black wins"].map((outcome) => element("span", {}, outcome))),
    wdlBar(evaluation.wdl),
    bars(evaluation.policy.map((move) => [move.san, move.p])));
}

/** Returns the last earlier ply at which the player was to move, or -1. */
function takeBackPly() {
  return game.moves.slice(0, game.ply).map((move) => move.side !== netSide()).lastIndexOf(true);
}

function draw() {
  const evaluation = byId("analyse").checked ? game.evaluation : null;
  input.show(game.position, isNetToMove() ? [] : game.legal, evaluation ? evaluation.policy : []);
  drawMoves();
  drawAnalysis(evaluation);
  byId("status").textContent = statusText();
  byId("status").classList.toggle("over", Boolean(game.ending) && isLatest());
  byId("back").disabled = game.ply === 0;
  byId("forward").disabled = isLatest();
  byId("take-back").disabled = takeBackPly() < 0;
  if (document.activeElement !== byId("fen") && !byId("fen-error").textContent) {
    byId("fen").value = game.position.fen;
  }
  byId("pgn").value = game.pgn;
  sessionStorage.setItem(STORAGE_KEY, JSON.stringify({
    request: gameRequest(),
    settings: SETTINGS.map((id) => byId(id).value),
    analyses: byId("analyse").checked,
  }));
}

function facePlayer() {
  if (netSide()) board.isFlipped = netSide() === "White";
}

byId("side").onchange = () => {
  facePlayer();
  update({});
};
byId("level").onchange = draw;
byId("analyse").onchange = draw;
byId("flip").onclick = () => {
  board.isFlipped = !board.isFlipped;
  draw();
};
byId("back").onclick = () => update({ply: game.ply - 1});
byId("forward").onclick = () => update({ply: game.ply + 1});
byId("take-back").onclick = () => update({moves: gameRequest().moves.slice(0, takeBackPly())});
byId("new-game").onclick = () => update({fen: "", moves: []});
byId("move-form").onsubmit = async (event) => {
  event.preventDefault();
  if (isNetToMove() && !game.ending) return;
  if (await update({move: byId("move").value})) byId("move").value = "";
  else byId("move").select();
};
byId("fen-form").onsubmit = (event) => {
  event.preventDefault();
  const fen = byId("fen").value.trim();
  // The server takes an empty FEN for the start, which would replace the game.
  if (!fen) {
    byId("fen-error").textContent = "Paste a FEN first.";
    return;
  }
  byId("fen").blur();
  update({fen, moves: []}, {errorId: "fen-error"});
};
byId("fen").onfocus = () => byId("fen").select();
byId("copy").onclick = () => copyText(byId("copy"), byId("pgn"));
byId("download").onclick = () => element("a", {
  download: "game.pgn",
  href: `data:application/x-chess-pgn;charset=utf-8,${encodeURIComponent(game.pgn)}`,
}).click();
document.onkeydown = (event) => {
  const id = {ArrowLeft: "back", ArrowRight: "forward"}[event.key];
  if (id && !event.altKey && !event.target.matches("input, select, textarea")) byId(id).click();
};

function openPage() {
  document.title = `${data.name} · tabiya`;
  byId("name").textContent = data.name;
  byId("name").title = data.file;
  byId("report").hidden = !data.has_report;
  if (data.is_human) byId("level").value = "0";
  const saved = JSON.parse(sessionStorage.getItem(STORAGE_KEY));
  if (saved) {
    SETTINGS.forEach((id, i) => Object.assign(byId(id), {value: saved.settings[i]}));
    byId("analyse").checked = saved.analyses;
  }
  facePlayer();
  update(saved ? saved.request : {});
}
openPage();
