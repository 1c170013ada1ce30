"use strict";

const AXIS = { automargin: true, gridcolor: "#e6e9ec", zerolinecolor: "#c5cbd1", title: { standoff: 8 } };
const TEMPLATE = {
  layout: {
    font: { family: getComputedStyle(document.body).fontFamily, size: 12, color: "#1c2530" },
    margin: { l: 55, r: 12, t: 30, b: 30 },
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom" },
    hovermode: "x unified",
    xaxis: AXIS,
    yaxis: AXIS,
    polar: { radialaxis: { gridcolor: "#e6e9ec" }, angularaxis: { gridcolor: "#e6e9ec", linecolor: "#8a939d" } },
  },
};
const articles = [...document.querySelectorAll("article")];
const choice = document.getElementById("choice");
let shown;

function draw() {
  const figures = JSON.parse(shown.querySelector("script").textContent);
  for (const chart of shown.querySelectorAll(".chart")) {
    const { data, x, layout } = figures[chart.dataset.figure];
    // A band's outline lists positions in the shared x, with -1 between its stretches.
    const traces = data.map(({ outline, ...trace }) => ({ x: outline ? outline.map((at) => x[at] ?? null) : x, ...trace }));
    Plotly.newPlot(chart, traces, { ...layout, template: TEMPLATE }, { displayModeBar: false, responsive: true });
  }
}

function show(article) {
  if (article === shown) return;
  shown?.querySelectorAll(".chart").forEach((chart) => Plotly.purge(chart));
  shown = article;
  for (const each of articles) each.hidden = each !== shown;
  if (choice) choice.value = shown.id;
  draw();
}

function follow() {
  const named = articles.find((article) => `#${article.id}` === location.hash);
  show(named ?? shown ?? articles[0]);
  named?.scrollIntoView();
}

// Charts have a size in pixels, so they are drawn again at the width that the paper gets.
for (const event of ["beforeprint", "afterprint"]) {
  addEventListener(event, () => {
    document.body.classList.toggle("printing", event === "beforeprint");
    draw();
  });
}
addEventListener("hashchange", follow);
if (choice) {
  choice.closest("nav").hidden = false;
  choice.addEventListener("change", () => (location.hash = choice.value));
}
follow();
