/* exported Board */
/* global shape */
"use strict";

/** Draws positions and arrows. It knows no rules. A square is 100 units wide. */
class Board {
  constructor(svg) {
    this.svg = svg;
    this.isFlipped = false;
    svg.setAttribute("viewBox", "0 0 800 800");
    svg.classList.add("board");
  }

  /** Returns the letters of a FEN's pieces, keyed by square. */
  static piecesOf(fen) {
    const pieces = {};
    fen.split(" ")[0].split("/").forEach((row, index) => {
      [...row.replace(/\d/g, (count) => ".".repeat(count))].forEach((letter, file) => {
        if (letter !== ".") pieces["abcdefgh"[file] + (8 - index)] = letter;
      });
    });
    return pieces;
  }

  static piece(letter, place = {}) {
    const kind = letter.toLowerCase();
    const colour = kind === letter ? "black" : "white";
    return shape("use", {href: `#piece-${kind}`, class: `piece ${colour}`, ...place});
  }

  /** Returns a square's upper left corner. */
  corner(square) {
    const file = "abcdefgh".indexOf(square[0]);
    const rank = square[1] - 1;
    return this.isFlipped ? {x: 700 - 100 * file, y: 100 * rank}
      : {x: 100 * file, y: 700 - 100 * rank};
  }

  /** Returns the square that holds a point, or null. */
  squareAt({x, y}) {
    if (Math.min(x, y) < 0 || Math.max(x, y) >= 800) return null;
    const [column, row] = [Math.floor(x / 100), Math.floor(y / 100)];
    return this.isFlipped ? "abcdefgh"[7 - column] + (row + 1) : "abcdefgh"[column] + (8 - row);
  }

  tile(square, kind) {
    return shape("rect", {...this.corner(square), width: 100, height: 100, class: kind});
  }

  disc(square, kind, r) {
    const {x, y} = this.corner(square);
    return shape("circle", {cx: x + 50, cy: y + 50, r, class: kind});
  }

  /** An arrow's width and opacity grow with the move's probability. */
  arrow({from, to, p}) {
    const [start, end] = [this.corner(from), this.corner(to)];
    const tip = Math.hypot(end.x - start.x, end.y - start.y) - 8;
    const degrees = Math.atan2(end.y - start.y, end.x - start.x) * 180 / Math.PI;
    const half = 3 + 12 * Math.sqrt(p);
    const neck = tip - 14 - 2.2 * half;
    const wing = 6 + 1.8 * half;
    return shape("path", {
      class: "arrow",
      opacity: 0.45 + 0.45 * Math.sqrt(p),
      d: `M24 ${-half}H${neck}V${-wing}L${tip} 0L${neck} ${wing}V${half}H24Z`,
      transform: `translate(${start.x + 50} ${start.y + 50}) rotate(${degrees})`,
    });
  }

  squares() {
    const nodes = [shape("rect", {width: 800, height: 800, class: "light"})];
    for (let row = 0; row < 8; ++row) {
      for (let column = 1 - row % 2; column < 8; column += 2) {
        nodes.push(this.tile(this.squareAt({x: 100 * column, y: 100 * row}), "dark"));
      }
    }
    for (let i = 0; i < 8; ++i) {
      const file = {x: 100 * i + 85, y: 794};
      const rank = {x: 4, y: 100 * i + 19};
      nodes.push(shape("text", {...file, class: i % 2 ? "dark" : "light"}, this.squareAt(file)[0]),
        shape("text", {...rank, class: i % 2 ? "light" : "dark"}, this.squareAt(rank)[1]));
    }
    return nodes;
  }

  /** `moves` become arrows, and `marks` are shapes that lie under the pieces. */
  draw({fen, last, check}, moves = [], marks = []) {
    this.svg.replaceChildren(
      ...this.squares(),
      ...(last ? [this.tile(last.from, "last"), this.tile(last.to, "last")] : []),
      ...(check ? [this.disc(check, "check", 44)] : []),
      ...marks,
      ...Object.entries(Board.piecesOf(fen)).map(([square, letter]) =>
        Board.piece(letter, {...this.corner(square), "data-square": square})),
      ...moves.filter((move, rank) => rank === 0 || move.p >= 0.03).reverse()
        .map((move) => this.arrow(move)));
  }

  pieceOn(square) {
    return this.svg.querySelector(`[data-square="${square}"]`);
  }
}
