// Elements and figures. Text from the logs only ever becomes a text node.

function element(tag, ...children) {
  const [name, ...classes] = tag.split(".");
  const node = document.createElement(name);
  node.classList.add(...classes);
  node.append(...children.flat(Infinity).filter((child) => child !== null && child !== false));
  return node;
}

const unknown = () => element("i.unknown", "unknown");
const note = (...text) => element("p.note", text);
// A sentence from a table, with what it has in backticks set as code.
const prose = (sentence) => (sentence ?? "").split(/`([^`]+)`/).map((part, index) => (index % 2 ? element("code", part) : part));
const whole = (number) => number.toLocaleString("en", { maximumFractionDigits: 0, roundingMode: "halfEven" });
const counted = (count, noun) => `${whole(count)} ${noun}${Math.round(count) === 1 ? "" : "s"}`;
const graded = (count, decisions) => `graded ${whole(count)}/${whole(decisions)}`;
const trustMark = (basis) => element(`span.trust.${basis}`, basis);
const verdictMark = (verdict) => element(`span.verdict.${verdict}`, verdict);
const bucketName = (edge) => `${edge}–${edge + 10}%`;

// As `text.rate` writes it, so that a share reads the same here as in the tables' sentences.
function percent(share) {
  if (share === null) return "unknown";
  if (share > 0 && share < 0.0005) return "<0.1%";
  if (share >= 0.9995 && share < 1) return ">99.9%";
  const [size, places] = [100 * share, (share > 0 && share < 0.1) || (share > 0.99 && share < 1) ? 1 : 0];
  // Python rounds an exact half to the even digit.
  const half = (size * 2 ** (places + 1)) % 2 === 1;
  return `${half ? (2 * Math.round((size * 10 ** places) / 2)) / 10 ** places : size.toFixed(places)}%`;
}

const rate = (share) => (share === null ? unknown() : percent(share));
const portion = (share) => (share === 0 ? "none" : rate(share));
const interval = (low, high) => `${Math.min(Math.floor(100 * low + 1e-9), 99)}–${Math.max(Math.ceil(100 * high - 1e-9), 1)}%`;
const points = (share) => `${share < 0 ? "−" : "+"}${Math.abs(100 * share).toFixed(0)}`;

// A floor is a setting, so it keeps its digits.
const setting = (share) => `${Number((100 * share).toPrecision(12))}%`;

function accuracyWithInterval(row, figure = percent(row.accuracy)) {
  if (row.accuracy === null) return unknown();
  return [figure, " ", element("small", interval(row.accuracy_low, row.accuracy_high))];
}

function estimatedCount(count, low, high) {
  if (count === null) return [unknown(), " ", element("small", `(${whole(low)} to ${whole(high)})`)];
  return high - low < 1 ? whole(count) : [`about ${whole(count)} `, element("small", `(${whole(low)} to ${whole(high)})`)];
}

function duration(hours) {
  if (hours === null) return "unknown";
  const [size, unit] =
    hours < 1 / 60 ? [3600 * hours, "s"] : hours < 1 ? [60 * hours, "min"] : hours < 48 ? [hours, "h"] : [hours / 24, "days"];
  return `${Number(size.toPrecision(size < 100 ? 2 : 3))} ${unit}`;
}

const DAY = 86400000;
const dayName = (time) => new Date(time).toISOString().slice(0, 10);

// A column whose head starts with ">" holds numbers.
function table(heads, rows) {
  const cell = (tag, column, content) => element(heads[column][0] === ">" ? `${tag}.number` : tag, content);
  return element(
    "div.wide",
    element(
      "table",
      element("thead", element("tr", heads.map((head, column) => cell("th", column, head.replace(">", ""))))),
      element("tbody", rows.map((row) => element("tr", row.map((content, column) => cell("td", column, content))))),
    ),
  );
}
