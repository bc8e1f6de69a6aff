/* exported BoardInput */
/* global Board, byId, element, shape */
"use strict";

const PIECE_NAMES = {q: "queen", r: "rook", b: "bishop", n: "knight", p: "pawn", k: "king"};
const KEY_STEPS = {ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1]};

/** Turns drags, clicks and keys into one of the moves that the server has listed. */
class BoardInput {
  /** `onMove` gets the move, and whether the piece was dragged there. */
  constructor(board, onMove) {
    Object.assign(this, {board, onMove, legal: [], chosen: null, cursor: null, drag: null});
    const {svg} = board;
    svg.onpointerdown = (event) => this.press(event);
    svg.onpointermove = (event) => this.follow(event);
    svg.onpointerup = (event) => this.release(event);
    svg.onpointercancel = () => this.choose(null);
    svg.onkeydown = (event) => this.type(event);
    byId("promotion").onclick = () => this.closePromotion();
    byId("promotion").onkeydown = (event) => {
      if (event.key === "Escape") this.closePromotion();
    };
  }

  show(position, legal, arrows) {
    Object.assign(this, {position, legal, arrows, pieces: Board.piecesOf(position.fen)});
    byId("promotion").hidden = true;
    this.choose(null);
  }

  choose(square) {
    this.chosen = this.legal.some((move) => move.from === square) ? square : null;
    this.drag = null;
    const {board} = this;
    const targets = new Set(this.movesOfChosen().map((move) => move.to));
    board.draw(this.position, this.arrows, [
      ...(this.chosen ? [board.tile(this.chosen, "chosen")] : []),
      ...[...targets].map((to) =>
        this.pieces[to] ? board.disc(to, "capture", 45) : board.disc(to, "target", 15)),
      ...(this.cursor ? [board.tile(this.cursor, "cursor")] : []),
    ]);
  }

  movesOfChosen() {
    return this.legal.filter((move) => move.from === this.chosen);
  }

  /** Moves the chosen piece to the square. Returns false if it cannot go there. */
  moveTo(square, isDragged) {
    const moves = this.movesOfChosen().filter((move) => [move.to, move.rook].includes(square));
    if (moves.length === 1) this.onMove(moves[0], isDragged);
    if (moves.length > 1) this.askPromotion(moves);
    return moves.length > 0;
  }

  askPromotion(moves) {
    const isWhite = this.position.to_move === "White";
    byId("promotion").replaceChildren(...[..."qrbn"].map((kind) => {
      const button = element("button", {"aria-label": PIECE_NAMES[kind]},
        shape("svg", {viewBox: "0 0 100 100"}, Board.piece(isWhite ? kind.toUpperCase() : kind)));
      button.onclick = () => this.onMove(moves.find((move) => move.promotion === kind), false);
      return button;
    }));
    // The click that ends this tap must not land on the dialog.
    setTimeout(() => {
      byId("promotion").hidden = false;
      byId("promotion").firstChild.focus();
    }, 50);
  }

  closePromotion() {
    byId("promotion").hidden = true;
    this.board.svg.focus({preventScroll: true});
    this.choose(null);
  }

  pointOf(event) {
    const box = this.board.svg.getBoundingClientRect();
    return {
      x: 800 * (event.clientX - box.left) / box.width,
      y: 800 * (event.clientY - box.top) / box.height,
    };
  }

  press(event) {
    if (event.button !== 0 || !this.position) return;
    const square = this.board.squareAt(this.pointOf(event));
    const wasChosen = square === this.chosen;
    this.cursor = null;
    this.board.svg.setPointerCapture(event.pointerId);
    // A click on a target moves when the pointer is released, as a drag does.
    if (this.movesOfChosen().some((move) => [move.to, move.rook].includes(square))) {
      this.drag = {};
      return;
    }
    this.choose(square);
    if (this.chosen) this.drag = {piece: this.board.pieceOn(square), wasChosen};
  }

  follow(event) {
    if (!this.drag || !this.drag.piece) return;
    const {x, y} = this.pointOf(event);
    this.drag.piece.setAttribute("x", x - 50);
    this.drag.piece.setAttribute("y", y - 50);
    this.board.svg.append(this.drag.piece);
  }

  release(event) {
    const {drag} = this;
    if (!drag) return;
    this.drag = null;
    const square = this.board.squareAt(this.pointOf(event));
    if (this.moveTo(square, Boolean(drag.piece))) return;
    this.choose(square === this.chosen && !drag.wasChosen ? square : null);
  }

  type(event) {
    const step = KEY_STEPS[event.key];
    if (!this.position || (!step && !["Enter", " ", "Escape"].includes(event.key))) return;
    event.preventDefault();
    event.stopPropagation();
    if (event.key === "Escape") {
      this.choose(null);
    } else if (!this.cursor || step) {
      this.moveCursor(step);
    } else if (!this.moveTo(this.cursor, false)) {
      this.choose(this.cursor === this.chosen ? null : this.cursor);
    }
  }

  moveCursor(step) {
    if (this.cursor) {
      const {x, y} = this.board.corner(this.cursor);
      const next = this.board.squareAt({x: x + 100 * step[0], y: y + 100 * step[1]});
      this.cursor = next || this.cursor;
    } else {
      this.cursor = this.board.isFlipped ? "e7" : "e2";
    }
    const letter = this.pieces[this.cursor];
    const name = letter && PIECE_NAMES[letter.toLowerCase()];
    byId("cursor").textContent =
      this.cursor + (letter ? `, ${letter in PIECE_NAMES ? "black" : "white"} ${name}` : "");
    this.choose(this.chosen);
  }
}
