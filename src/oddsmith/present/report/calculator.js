// Runs the program of export/program.py, and finds intervals as probability_intervals does.
"use strict";
function startCalculator({ program, fields, classes }, words) {
  const defined = (value) => (value === null || value === undefined ? NaN : value);
  const operations = {
    "+": (a, b) => a + b, "-": (a, b) => a - b, "*": (a, b) => a * b, "/": (a, b) => a / b,
    "<": (a, b) => a < b, "<=": (a, b) => a <= b, "=": (a, b) => a === b, undefined: Number.isNaN,
    pow: Math.pow, ln: Math.log, exp: Math.exp, sqrt: Math.sqrt, abs: Math.abs,
    sin: Math.sin, cos: Math.cos, floor: Math.floor, ceil: Math.ceil,
    case: (...args) => {
      for (let i = 0; i < args.length - 1; i += 2) if (args[i]) return args[i + 1];
      return args[args.length - 1];
    },
  };
  const control = (i) => document.getElementById(`field-${i}`);
  const typed = (name) => {
    const i = fields.findIndex((field) => field.name === name);
    return [fields[i], control(i).value];
  };

  function number(name) {
    const [field, text] = typed(name);
    if (text === "") return NaN;
    if (field.type === "date") return Date.parse(text) / 86400000;
    return text === "True" ? 1 : text === "False" ? 0 : Number(text) / (field.scale ?? 1);
  }

  // `moved` is the place of one step whose result is raised by `by`.
  function run(moved, by) {
    const values = [];
    for (const [op, places, value] of program.steps) {
      const args = places.map((place) => values[place]);
      let result;
      if (op === "constant") result = defined(value);
      else if (op === "input") result = number(value[0]);
      else if (op === "lookup") result = defined(value[args[0]]);
      else if (op === "find") result = new Map(value[0]).get(args[0]) ?? value[1];
      else if (op === "level") {
        const text = typed(value[0])[1], place = value[1].indexOf(text);
        result = place >= 0 ? place : value[1].length + (text === "" ? 1 : 0);
      } else result = operations[op](...args);
      values.push(values.length === moved ? result + by : result);
    }
    return values;
  }

  function limits(values, c) {
    const at = program.probabilities[c], p = values[at], step = 1e-4;
    const gradient = program.scores.flatMap((score) => {
      const slope = (run(score, step)[at] - run(score, -step)[at]) / (2 * step);
      return program.columns.map((column) => slope * values[column]);
    });
    gradient.push(...program.moved.map((places) => (values[places[c]] - p) / program.step));
    const variance = (root) => root.reduce(
      (sum, side) => sum + side.reduce((dot, entry, j) => dot + entry * gradient[j], 0) ** 2, 0);
    const whole = variance(program.root), share = Math.min(variance(program.between) / whole || 0, 1);
    // The critical values have a row for each step of 1 / df, and a column for each of the share.
    const [total, level, perDf] = program.freedom.map(variance), rows = program.critical;
    const inverse = perDf / total * (1 + 4 * level / total * (1 - level / total)) || 0;
    const place = Math.min(inverse, 1) * (rows.length - 1);
    const [below, above] = [Math.floor(place), Math.ceil(place)].map(
      (row) => rows[row][Math.round(share * (rows[row].length - 1))]);
    const critical = below + (above - below) * (place % 1);
    const half = critical * Math.sqrt(whole) / (p * (1 - p)) || 0;
    return [-half, half].map((shift) => 1 / (1 + Math.exp(-shift) * (1 - p) / p));
  }

  const percent = (p) => (p < 0.0001 ? "<0.01" : p > 0.9999 ? ">99.99"
    : (100 * p).toFixed(p < 0.01 || p > 0.99 ? 2 : 1)) + "%";

  function show() {
    const values = run();
    classes.forEach(([c], i) => {
      const p = values[program.probabilities[c]], output = document.getElementById(`probability-${i}`);
      const [low, high] = program.root && p >= 0 ? limits(values, c) : [NaN, NaN];
      Object.assign(output.dataset, { p, low, high });
      output.textContent = p >= 0 ? percent(p) : words.unscored;
      document.getElementById(`interval-${i}`).textContent =
        low >= 0 ? words.interval.replace("LOW", percent(low)).replace("HIGH", percent(high)) : "";
    });
    const outside = (field, i) => {
      const value = field.type === "date" ? control(i).value : Number(control(i).value);
      return control(i).value !== "" && (value < field.low || value > field.high);
    };
    document.getElementById("outside").hidden = !fields.some(outside);
  }

  document.getElementById("calculator").addEventListener("input", show);
  show();
}
