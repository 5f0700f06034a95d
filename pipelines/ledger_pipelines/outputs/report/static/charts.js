// The look that all charts share, on Chart.js.

const pageStyle = getComputedStyle(document.body);
const [INK, MUTED, RULE, WASH, BLUE, PALE, RED, PLUM] = "ink muted rule wash blue pale red plum"
  .split(" ")
  .map((name) => pageStyle.getPropertyValue(`--${name}`).trim());
const DASHED = [5, 4];

Chart.defaults.font.family = pageStyle.fontFamily;
Chart.defaults.font.size = 11;
Chart.defaults.color = MUTED;

// The pointer picks the nearest point that has something to say, never the end of a guide.
Chart.Interaction.modes.nearestTip = (chart, event) => {
  const pointer = Chart.helpers.getRelativePosition(event, chart);
  const distance = ({ element }) => Math.hypot(element.x - pointer.x, element.y - pointer.y);
  return chart.data.datasets
    .flatMap(({ data }, datasetIndex) =>
      data.flatMap(({ tip }, index) => (tip ? [{ datasetIndex, index, element: chart.getDatasetMeta(datasetIndex).data[index] }] : [])))
    .sort((a, b) => distance(a) - distance(b))
    .slice(0, 1);
};

// Names the marks that rest on the data, in place. `labels`: {x, y, text, colour}.
// `bands`: {from, to, text}, shaded behind the data.
const annotations = {
  id: "annotations",
  beforeDraw({ ctx, chartArea: area, scales: { x } }, _, { bands = [] }) {
    ctx.save();
    ctx.font = `11px ${pageStyle.fontFamily}`;
    bands.forEach((band, index) => {
      const [left, right] = [band.from, band.to].map((value) => x.getPixelForValue(value));
      ctx.fillStyle = index % 2 ? "#e8ecf0" : "#f7f8fa";
      ctx.fillRect(left, area.top, right - left, area.height);
      ctx.fillStyle = MUTED;
      const width = Math.min(ctx.measureText(band.text).width, area.width / 3);
      // Names alternate between two rows above the plot, so that a narrow zone keeps its name.
      const start = Math.max(0, Math.min(left, area.right - width));
      ctx.fillText(band.text, start, area.top - (index % 2 ? 17 : 4), width);
    });
    ctx.restore();
  },
  afterDatasetsDraw({ ctx, chartArea: area, scales: { x, y } }, _, { labels = [] }) {
    ctx.save();
    ctx.font = `11px ${pageStyle.fontFamily}`;
    ctx.strokeStyle = "#fff";
    ctx.lineWidth = 3;
    ctx.lineJoin = "round";
    for (const label of labels) {
      const width = ctx.measureText(label.text).width;
      const left = Math.max(area.left + 4, Math.min(x.getPixelForValue(label.x) - width / 2, area.right + 14 - width));
      const top = y.getPixelForValue(label.y) - 8;
      ctx.fillStyle = label.colour ?? MUTED;
      ctx.strokeText(label.text, left, top);
      ctx.fillText(label.text, left, top);
    }
    ctx.restore();
  },
};

// A point with a `tip` gets a tooltip; a series with a `label` stands in the legend.
function line(data, colour, options) {
  return { data, showLine: true, borderColor: colour, backgroundColor: colour, borderWidth: 2, pointRadius: 0, pointStyle: "line", clip: 8, ...options };
}

function dots(data, colour, options) {
  return { data, borderColor: colour, backgroundColor: colour, pointRadius: 4, pointHoverRadius: 6, borderWidth: 1.5, clip: 8, ...options };
}

const level = (y, from, to) => [{ x: from, y }, { x: to, y }];
const upright = (x, from, to) => [{ x, y: from }, { x, y: to }];
const guide = (data, colour = MUTED, options = {}) => line(data, colour, { borderWidth: 1, borderDash: DASHED, ...options });

function band(rows, label) {
  const edge = (side) => rows.map((row) => ({ x: row.x, y: row[side] }));
  const style = { borderWidth: 0, backgroundColor: `${PALE}80`, pointStyle: "rect", clip: 0 };
  return [line(edge("low"), PALE, { ...style, fill: "+1", label }), line(edge("high"), PALE, style)];
}

function axis(title, { ticks, ...options }) {
  return {
    type: "linear",
    title: { display: Boolean(title), text: title, padding: 2 },
    grid: { color: "#eef0f3", tickLength: 4 },
    border: { color: RULE },
    ticks: { maxRotation: 0, maxTicksLimit: 7, ...ticks },
    ...options,
  };
}

const shareAxis = (title, options) => axis(title, { ticks: { callback: setting }, ...options });

// Days are counted from the window's last.
function dayAxis(origin, from, to) {
  const step = to - from < 15 ? Math.ceil((to - from) / 3) || 1 : 7 * Math.ceil((to - from) / 21);
  const values = [];
  for (let day = to; day >= from; day -= step) values.unshift({ value: day });
  return axis("", {
    min: from,
    max: to,
    afterBuildTicks: (scale) => (scale.ticks = values),
    ticks: { callback: (day) => dayName(origin + day * DAY) },
  });
}

// Charts wait here until their canvas is on the page.
const waitingCharts = [];

function plot({ title, size = "plot", series, x, y, labels, bands }) {
  const canvas = element("canvas");
  canvas.setAttribute("role", "img");
  canvas.setAttribute("aria-label", title);
  const options = {
    animation: false,
    maintainAspectRatio: false,
    // Sharp in print too.
    devicePixelRatio: Math.max(2, devicePixelRatio),
    layout: { padding: { top: bands ? 30 : 20, right: 16 }, autoPadding: false },
    interaction: { mode: "nearestTip" },
    // One width, so that charts above each other share their days.
    scales: { x, y: { ...y, afterFit: (scale) => (scale.width = 56) } },
    plugins: {
      annotations: { labels, bands },
      legend: {
        display: series.some((each) => each.label),
        position: "bottom",
        onClick: null,
        labels: { usePointStyle: true, boxHeight: 8, filter: (item) => item.text, generateLabels: legendKeys },
      },
      tooltip: { displayColors: false, callbacks: { title: () => "", label: (item) => item.raw.tip } },
    },
  };
  waitingCharts.push([canvas, { type: "scatter", data: { datasets: series }, options, plugins: [annotations] }]);
  return element(`div.plot.${size}`, canvas);
}

function legendKeys(chart) {
  return chart.data.datasets.map((series, datasetIndex) => ({
    datasetIndex,
    text: series.label,
    fontColor: MUTED,
    pointStyle: series.pointStyle,
    fillStyle: series.backgroundColor,
    strokeStyle: series.borderColor,
    lineWidth: series.borderWidth,
    lineDash: series.borderDash && [3, 2],
  }));
}

function drawWaitingCharts() {
  for (const chart of Object.values(Chart.instances)) chart.destroy();
  for (const [canvas, config] of waitingCharts.splice(0)) new Chart(canvas, config);
}

// A column on paper has one width, whatever the screen's.
function fitChartsToPaper() {
  for (const chart of Object.values(Chart.instances)) chart.resize(440, chart.canvas.parentNode.clientHeight);
}

addEventListener("afterprint", () => Object.values(Chart.instances).forEach((chart) => chart.resize()));
