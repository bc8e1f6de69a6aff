/* exported chartSections, swatch */
/* global Chart, data, element, percent */
"use strict";

const rounded = (value) => Math.round(value).toLocaleString("en");
const precise = (value) => Math.abs(value) >= 1000 ? rounded(value)
  : value !== 0 && Math.abs(value) < 0.0001 ? Number(value.toPrecision(3)).toExponential()
    : String(Number(value.toPrecision(4)));
const share = (value) => percent(value).replace(".0%", "%");
const compact = (value) =>
  value.toLocaleString("en", {notation: "compact", maximumSignificantDigits: 4});

/** The known tags, in the order of their charts: section, pattern, title and format. */
const TAGS = [
  ["Strength", /^selfplay\/elo$/, "Elo against the first net", rounded],
  ["Strength", /^elo$/, "Elo in matches", rounded],
  ["Strength", /^rating$/, "Puzzle rating", rounded],
  ["Strength", /^solved$/, "Puzzles solved", share],
  ["Strength", /^selfplay\/draw_share$/, "Draws in self-play", share],
  ["Strength", /^selfplay\/game_length$/, "Plies in a self-play game"],
  ["Training", /^(loss|Total Loss)$/, "Loss"],
  ["Training", /^(unweighted_losses\/policy\/|Policy Loss$)/, "Policy loss"],
  ["Training", /^accuracies\/policy\//, "Policy accuracy", share],
  ["Training", /^Policy Accuracy$/, "Policy accuracy (%)"],
  ["Training", /^(unweighted_losses\/value\/|Value Loss$)/, "Value loss"],
  ["Training", /^(lr|LR)$/, "Learning rate"],
  ["Training", /^positions_per_s$/, "Positions a second"],
  ["More", /^accuracies\/value\//, "Value accuracy", share],
  ["More", /^unweighted_losses\/movesleft\//, "Moves-left loss"],
  ["More", /^grad_norm$/, "Gradient norm"],
  ["More", /^data_wait_share$/, "Time waiting for data", share],
  ["More", /^selfplay\/games$/, "Games in each round"],
  ["More", /(?:)/, ""],
];

const view = {smoothing: 0.5, skipped: 0};
const redraws = [];
const styleOf = (name) => getComputedStyle(document.body).getPropertyValue(name).trim();

function colour(index) {
  const colours = styleOf("--series").split(/\s+/);
  return colours[index % colours.length];
}

function swatch(index) {
  const node = element("span", {class: "swatch"});
  const paint = () => Object.assign(node.style, {color: colour(index)});
  redraws.push(paint);
  paint();
  return node;
}

const hasLoss = (curve) => "loss" in curve.tags || "Policy Loss" in curve.tags;

/** Groups the series of all runs into charts. One run has a colour for each curve. */
function plannedCharts() {
  const charts = new Map();
  const isComparison = data.runs.length > 1;
  data.runs.forEach((run, runIndex) => run.curves.forEach((curve, curveIndex) => {
    const ownColour = run.curves.slice(0, curveIndex).filter(hasLoss).length;
    for (const [tag, series] of Object.entries(curve.tags)) {
      if (/_(low|high)$/.test(tag) && tag.replace(/_[a-z]+$/, "") in curve.tags) continue;
      const order = TAGS.findIndex(([, pattern]) => pattern.test(tag));
      const [section, pattern, known, format = precise] = TAGS[order];
      const hasSiblings = Object.keys(curve.tags).filter((each) => pattern.test(each)).length > 1;
      const title = !known ? tag : hasSiblings ? `${known}: ${tag.split("/").pop()}` : known;
      if (!charts.has(title)) charts.set(title, {section, order, title, format, lines: []});
      const {lines} = charts.get(title);
      lines.push({
        series,
        runIndex,
        low: curve.tags[`${tag}_low`],
        high: curve.tags[`${tag}_high`],
        curve: curve.label,
        label: isComparison ? `${run.name}: ${curve.label}` : curve.label,
        colour: isComparison ? runIndex : hasLoss(curve) ? ownColour : lines.length,
        isTraining: curve.is_training,
        isNoisy: curve.is_training && !/^lr$/i.test(tag),
        isDotted: isComparison && lines.some((line) => line.runIndex === runIndex),
      });
    }
  }));
  return [...charts.values()].sort((a, b) => a.order - b.order);
}

const pointsOf = ({steps, values}) => steps.map((x, i) => ({x, y: values[i]}));

/** A centred mean, which does not lag. Its window narrows towards the start, where curves fall. */
function smoothed(points) {
  const reach = Math.round(view.smoothing ** 2 * points.length / 10);
  return points.map(({x, y}, i) => {
    const half = Math.min(reach, Math.floor(i / 2));
    const near = points.slice(i - half, i + half + 1);
    return {x, y: near.reduce((sum, point) => sum + point.y, 0) / near.length, raw: y};
  });
}

function datasetsOf(line, firstStep) {
  const shown = (points) => points.filter((point) => point.x >= firstStep);
  const points = pointsOf(line.series);
  const ink = colour(line.colour);
  const datasets = [{
    line,
    data: shown(line.isNoisy ? smoothed(points) : points),
    borderColor: ink,
    backgroundColor: ink,
    borderWidth: 2,
    borderDash: line.isDotted ? [3, 3] : [],
    pointRadius: points.length === 1 || (!line.isTraining && points.length <= 25) ? 2.5 : 0,
    pointHoverRadius: 4,
    order: line.isTraining ? 1 : 0,
  }];
  const behind = {pointRadius: 0, borderWidth: 0, order: 2};
  if (line.isNoisy) {
    datasets.push({...behind, data: shown(points), borderColor: `${ink}30`, borderWidth: 1});
  }
  if (line.low && line.high) {
    datasets.push({...behind, data: shown(pointsOf(line.low))},
      {...behind, data: shown(pointsOf(line.high)), fill: "-1", backgroundColor: `${ink}28`});
  }
  return datasets;
}

/** The curves have different steps, so hovering finds each one's nearest point. */
function nearestOfEachLine(chart, event) {
  return chart.data.datasets.flatMap(({line}, datasetIndex) => {
    const points = chart.getDatasetMeta(datasetIndex).data;
    if (!line || points.length === 0) return [];
    const distances = points.map((point) => Math.abs(point.x - event.x));
    const index = distances.indexOf(Math.min(...distances));
    return [{element: points[index], datasetIndex, index}];
  });
}

/** The tooltip lies within the chart, so with many lines it leaves out their notes. */
function hoverText({dataset: {line}, raw: point}, {format, lines}, titleStep) {
  const at = (series) => format(series.values[series.steps.indexOf(point.x)]);
  const notes = [];
  if (line.isNoisy && point.raw !== point.y) notes.push(`unsmoothed ${format(point.raw)}`);
  if (line.low && line.high) notes.push(`${at(line.low)} to ${at(line.high)}`);
  if (point.x !== titleStep) notes.push(`step ${rounded(point.x)}`);
  const text = ` ${line.label}: ${format(point.y)}`;
  return notes.length && lines.length <= 4 ? [text, ` ${notes.join(", ")}`] : text;
}

function optionsOf(plan, firstStep, lastStep) {
  const axis = (callback, maxTicksLimit) => ({
    type: "linear",
    grid: {color: styleOf("--line"), drawBorder: false, drawTicks: false},
    ticks: {callback, maxTicksLimit, color: styleOf("--muted"), padding: 6, maxRotation: 0},
  });
  const x = {...axis(compact, 6), min: firstStep, max: lastStep};
  x.grid.display = false;
  Object.assign(x.ticks, {precision: 0, includeBounds: false});
  return {
    animation: false,
    maintainAspectRatio: false,
    parsing: false,
    clip: 6,
    interaction: {mode: "nearestOfEachLine"},
    scales: {x, y: axis((value) => plan.format(value), 6)},
    plugins: {
      legend: {display: false},
      tooltip: {
        position: "nearest",
        boxWidth: 8,
        boxHeight: 8,
        callbacks: {
          title: ([item]) => `Step ${rounded(item.raw.x)}`,
          label(item) {
            return hoverText(item, plan, this.getActiveElements().map((each) =>
              item.chart.data.datasets[each.datasetIndex].data[each.index].x)[0]);
          },
        },
      },
    },
  };
}

/** In a comparison, a colour stands for a run, and dots for each run's further curves. */
function legend(lines) {
  const key = (mark, text) => element("span", {class: "key"}, mark, text);
  if (data.runs.length === 1) {
    return lines.length === 1 && lines[0].colour === 0 ? null : element("div", {class: "legend"},
      lines.map((line) => key(swatch(line.colour), line.label)));
  }
  const dotted = [...new Set(lines.filter((line) => line.isDotted).map((line) => line.curve))];
  return element("div", {class: "legend"},
    lines.filter((line) => !line.isDotted).map((line) =>
      key(swatch(line.colour), data.runs[line.runIndex].name)),
    dotted.length ? key(element("span", {class: "swatch dotted"}), dotted.join(", ")) : null);
}

/** Returns a card, whose chart redrawCharts() draws. */
function chartCard(plan) {
  const canvas = element("canvas", {role: "img", "aria-label": `${plan.title}, by step`});
  const card = element("figure", {class: "card chart"},
    element("figcaption", {class: "heading"}, element("h3", {}, plan.title), legend(plan.lines)),
    element("div", {class: "plot"}, canvas));
  const lastStep = Math.max(1, ...plan.lines.map(({series}) => series.steps.slice(-1)[0]));
  let chart = null;
  redraws.push(() => {
    if (card.closest("details:not([open])")) return;
    const firstStep = Math.floor(view.skipped * lastStep);
    const datasets = plan.lines.flatMap((line) => datasetsOf(line, firstStep));
    const options = optionsOf(plan, firstStep, lastStep);
    if (chart) Object.assign(chart, {data: {datasets}, options}).update();
    else chart = new Chart(canvas, {type: "line", data: {datasets}, options});
  });
  return card;
}

function redrawCharts() {
  for (const redraw of redraws) redraw();
}

function slider(label, setting, max) {
  const input = element("input", {type: "range", min: 0, max, step: 0.01, value: view[setting]});
  input.oninput = () => {
    view[setting] = Number(input.value);
    redrawCharts();
  };
  return element("label", {class: "muted"}, label, input);
}

/** Returns the sections of curves. They draw themselves after the caller has added them. */
function chartSections() {
  const plans = plannedCharts();
  if (plans.length === 0) return [];
  if (typeof Chart === "undefined") {
    return [element("p", {class: "card problem"},
      "There are no curves, because this tabiya was built without Chart.js.")];
  }
  Chart.Interaction.modes.nearestOfEachLine = nearestOfEachLine;
  Object.assign(Chart.defaults.font, {family: styleOf("font-family"), size: 11});
  matchMedia("(prefers-color-scheme: dark)").onchange = redrawCharts;
  Promise.resolve().then(redrawCharts);

  const [strength, training, more] = ["Strength", "Training", "More"].map((section) =>
    plans.filter((plan) => plan.section === section).map(chartCard));
  const details = element("details", {}, element("summary", {}, `${more.length} more charts`),
    element("div", {class: "grid"}, more));
  details.ontoggle = redrawCharts;
  const sections = [element("section", {},
    element("div", {class: "heading"}, element("h2", {}, "Training"),
      slider("Smoothing", "smoothing", 1), slider("Skip the start", "skipped", 0.9)),
    element("div", {class: "grid"}, training), more.length ? details : null)];
  if (strength.length) {
    sections.unshift(element("section", {},
      element("div", {class: "heading"}, element("h2", {}, "Strength"),
        element("p", {class: "muted"}, "By step. A band is a 95% interval.")),
      element("div", {class: strength.length < 3 ? "grid halves" : "grid"}, strength)));
  }
  return sections;
}
